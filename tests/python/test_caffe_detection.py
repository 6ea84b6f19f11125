"""SSD's and Apollo's layers: small cases worked out from their formulas, and plain loops."""

import itertools
import math

import numpy as np
import pytest

from tests.python.caffe_files import check_net, layer


def overlap(a, b, extent):
    width, height = (min(a[i + 2], b[i + 2]) - max(a[i], b[i]) + extent for i in (0, 1))
    if width <= 0 or height <= 0:
        return 0
    areas = sum((box[2] - box[0] + extent) * (box[3] - box[1] + extent) for box in (a, b))
    return width * height / (areas - width * height)


def suppress(scored, candidates, limit, extent):
    """`scored` holds pairs of a score and a row that starts with a box."""
    kept = []
    for score, row in sorted(scored, key=lambda pair: -pair[0])[:candidates]:
        if all(overlap(row, other, extent) <= limit for _, other in kept):
            kept.append((score, row))
    return kept


@pytest.mark.parametrize("given", [False, True])
def test_prior_box(tenon, ort, given):
    params = "min_size: [10.9, 20] max_size: [30.5, 45] aspect_ratio: [2, 1, 0.5, 3] "
    if given:
        params += "flip: false clip: true img_h: 50 img_w: 70 step: 8 offset: 0.25 "
        params += "variance: [1, 2, 3, 4]"
    ratios = [2, 0.5, 3] if given else [2, 0.5, 3, 1 / 3]
    image, step, offset = ((70, 50), (8, 8), 0.25) if given else ((60, 30), (20, 15), 0.5)
    boxes = []
    for y, x, (small, large) in itertools.product(range(2), range(3), [(10, 30), (20, 45)]):
        centre = (np.array([x, y]) + offset) * step
        sizes = [(small, small), [math.sqrt(small * large)] * 2]
        for size in np.array(sizes + [(small * r**0.5, small / r**0.5) for r in ratios]):
            boxes += [(centre - size / 2) / image, (centre + size / 2) / image]
    row = np.ravel(boxes).clip(*((0, 1) if given else (-9, 9)))
    expected = [[row, np.resize([1, 2, 3, 4] if given else 0.1, row.size)]]
    inputs = {"map": np.zeros((2, 1, 2, 3)), "image": np.zeros((2, 3, 30, 60))}
    text = layer("PriorBox", f"prior_box_param {{ {params} }}", "map image")
    check_net(tenon, ort, inputs, text, {"y": expected}, free=(0, 2, 3))


@pytest.mark.parametrize(
    ("code", "shared", "encoded", "background", "top_k", "keep", "floor"),
    [
        ("CENTER_SIZE", True, False, 0, 12, 9, 0.3),
        ("CORNER", False, True, 1, None, None, 0.5),
        ("CORNER_SIZE", True, False, -1, 100, 500, 0.0),
        ("CENTER_SIZE", True, False, 0, 12, 9, 2.0),
    ],
)
def test_detection_output(tenon, ort, code, shared, encoded, background, top_k, keep, floor):
    rng = np.random.default_rng(1)
    low = rng.uniform(0, 0.5, (30, 2))
    priors = np.hstack([low, low + rng.uniform(0.2, 0.5, (30, 2))])
    variance = np.tile([0.1, 0.1, 0.2, 0.2], (30, 1))
    loc = rng.normal(0, 0.3, (2, 30, 1 if shared else 3, 4))  # As CORNER, some turn inside out.
    conf = rng.integers(0, 16, (2, 30, 3)) / 16  # With many ties.

    def decode(i, t):
        t, size = t if encoded else t * variance[i], priors[i, 2:] - priors[i, :2]
        if code != "CENTER_SIZE":
            return priors[i] + t * (1 if code == "CORNER" else np.tile(size, 2))
        centre, reach = priors[i, :2] + size / 2 + t[:2] * size, size * np.exp(t[2:]) / 2
        return np.hstack([centre - reach, centre + reach])

    rows = []
    for n in range(2):
        found = []
        for label in sorted({0, 1, 2} - {background}):
            boxes = [decode(i, loc[n, i, 0 if shared else label]) for i in range(30)]
            scored = [
                pair for pair in zip(conf[n, :, label], boxes, strict=True) if pair[0] > floor
            ]
            found += [[n, label, score, *box] for score, box in suppress(scored, top_k, 0.4, 0)]
        rows += sorted(sorted(found, key=lambda row: -row[2])[:keep], key=lambda row: row[1])
    assert bool(rows) == (floor < 1)

    params = f"""detection_output_param {{
        num_classes: 3 code_type: {code} share_location: {shared} background_label_id: {background}
        variance_encoded_in_target: {encoded} keep_top_k: {keep or -1} confidence_threshold: {floor}
        nms_param {{ nms_threshold: 0.4 top_k: {top_k or -1} }} }}"""
    inputs = {"loc": loc.reshape(2, -1), "conf": conf.reshape(2, -1)}
    inputs["priors"] = np.reshape([priors, variance], (1, 2, -1))
    expected = [[rows or [[n] + [-1] * 6 for n in range(2)]]]
    text = layer("DetectionOutput", params, "loc conf priors")
    check_net(tenon, ort, inputs, text, {"y": expected}, free=(0,))


MEAN, STD = [0.01, 0.02, -0.1, -0.05], [0.1, 0.2, 0.3, 0.25]
INFO = np.reshape([[40.5, 50.5, 1, 1, 0, 0], [9, 9, 1, 1, 0, 0]], (2, 6, 1, 1))


def proposal_params(params, top_n, candidates=100, limit=0.5, mean=(0,) * 4, std=(1,) * 4):
    return f"""bbox_reg_param {{ bbox_mean: {list(mean)} bbox_std: {list(std)} }}
        detection_output_ssd_param {{ {params} nms_param {{
            overlap_ratio: {limit} top_n: {top_n} max_candidate_n: {candidates} }} }}"""


def decode_pixels(box, raw, image):
    t = raw * STD + MEAN
    w, h = box[2] - box[0] + 1, box[3] - box[1] + 1
    cx, cy = box[0] + (w - 1) / 2 + t[0] * w, box[1] + (h - 1) / 2 + t[1] * h
    w, h = w * math.exp(t[2]), h * math.exp(t[3])
    box = np.array([cx - (w - 1) / 2, cy - (h - 1) / 2, cx + (w - 1) / 2, cy + (h - 1) / 2])
    return box.clip(0, np.tile(image, 2) - 1) if image else box


def is_large(box, both):
    return (all if both else any)([box[2] - box[0] + 1 >= 9, box[3] - box[1] + 1 >= 12])


def size_params(strict):
    mode = "HEIGHT_AND_WIDTH" if strict else "HEIGHT_OR_WIDTH"
    return f"min_size_w: 9 min_size_h: 12 min_size_mode: {mode} refine_out_of_map_bbox: {strict} "


def select(per_image, top_n, candidates):
    rows = [
        [n, *row]
        for n, scored in enumerate(per_image)
        for _, row in suppress(scored, candidates, 0.5, 1)[:top_n]
    ]
    rows += [[-1] * len(rows[0])] * (len(per_image) * top_n - len(rows))
    return np.array(rows)[..., None, None]


def test_rpn_proposal_by_hand(tenon, ort):
    # Anchors of 5 x 3 at x = 0, 1, 2, 3. Neighbours overlap by 4/6 with the +1, but by 3/5 without.
    # The third moves by a fifth of its width and doubles in height. The fourth is too unlikely.
    deltas = np.zeros((1, 4, 1, 4))
    deltas[0, :, 0, 2] = [0.2, 0, 0, math.log(2)]
    inputs = {"p": [[[[0] * 4], [[0.6, 0.9, 0.7, 0.5]]]], "d": deltas, "info": INFO[:1]}
    params = "heat_map_a: 1 threshold_objectness: 0.5 "
    params += "gen_anchor_param { anchor_width: 5 anchor_height: 3 }"
    text = layer("RPNProposalSSD", proposal_params(params, 3, limit=0.63), "p d info")
    expected = [[0, -1, -1, 3, 1], [0, 1, -2.5, 5, 2.5], [-1] * 5]
    check_net(tenon, ort, inputs, text, {"y": np.reshape(expected, (3, 5, 1, 1))})


@pytest.mark.parametrize(("strict", "top_n", "candidates"), [(True, 40, 20), (False, 6, 500)])
def test_rpn_proposal(tenon, ort, strict, top_n, candidates):
    rng = np.random.default_rng(2)
    p, d = rng.uniform(size=(2, 6, 5, 6)), rng.normal(size=(2, 12, 5, 6))
    anchors = [(8, 16), (12.5, 12.5), (24, 10)]
    per_image = [[], []]
    for n, y, x, a in np.ndindex(2, 5, 6, 3):
        w, h = (np.array(anchors[a]) - 1) / 2
        anchor = [8 * x - w, 8 * y - h, 8 * x + w, 8 * y + h]
        box = decode_pixels(anchor, d[n, 4 * a : 4 * a + 4, y, x], strict and (50, 40))
        if p[n, 3 + a, y, x] > 0.3 and is_large(box, strict):
            per_image[n].append((p[n, 3 + a, y, x], box))
    params = size_params(strict) + "heat_map_a: 8 threshold_objectness: 0.3 "
    params += "gen_anchor_param { anchor_width: [8, 12.5, 24, 99] anchor_height: [16, 12.5, 10] }"
    params = proposal_params(params, top_n, candidates, mean=MEAN, std=STD)
    text = layer("RPNProposalSSD", params, "p d info")
    expected = {"y": select(per_image, top_n, candidates)}
    check_net(tenon, ort, {"p": p, "d": d, "info": INFO}, text, expected, free=(0, 2, 3))


def test_rcnn_proposal_by_hand(tenon, ort):
    # Class 2 wins the first region by its margin, though class 1 is likelier, and moves it by half
    # its width. No class of the second reaches its threshold. The third is a filler.
    probabilities = [[0.1, 0.5, 0.4], [0.6, 0.3, 0.1], [0, 1, 0]]
    deltas = np.tile([9, 9, 9, 9, 7, 7, 7, 7, 0.5, 0, 0, 0], (3, 1))
    rois = [[0, 10, 10, 19, 19], [0, 0, 0, 5, 5], [-1] * 5]
    inputs = {"p": probabilities, "d": deltas, "rois": rois, "info": INFO[:1]}
    params = "num_class: 2 threshold: [0.45, 0.2] rpn_proposal_output_score: true"
    text = layer("RCNNProposal", proposal_params(params, 2), "p d rois info")
    expected = [[0, 15, 10, 24, 19, 0.1, 0.5, 0.4], [-1] * 8]
    check_net(tenon, ort, inputs, text, {"y": np.reshape(expected, (2, 8, 1, 1))})


def regions(rng, count):
    low = rng.uniform(-8, 35, (count, 2))
    rois = np.hstack([rng.integers(-1, 3, (count, 1)), low, low + rng.uniform(0, 25, (count, 2))])
    return rois.astype(np.float32)


@pytest.mark.parametrize(("strict", "top_n", "candidates"), [(True, 20, 7), (False, 4, 300)])
def test_rcnn_proposal(tenon, ort, strict, top_n, candidates):
    rng = np.random.default_rng(3)
    rois, p, d = regions(rng, 90), rng.dirichlet([1] * 4, 90), rng.normal(size=(90, 16))
    thresholds = [0.5, 0.2, 0.35]
    per_image = [[], []]
    for roi, odds, deltas in zip(rois, p, d, strict=True):
        margins = odds[1:] - thresholds
        k = margins.argmax() + 1
        box = decode_pixels(roi[1:], deltas[4 * k : 4 * k + 4], strict and (50.5, 40.5))
        if 0 <= roi[0] < 2 and 1 - odds[0] >= 0.6 and margins.max() >= 0 and is_large(box, strict):
            per_image[int(roi[0])].append((odds[k], [*box, *odds] if strict else box))
    params = size_params(strict) + f"num_class: 3 threshold: {thresholds} "
    params += f"threshold_objectness: 0.6 rpn_proposal_output_score: {strict}"
    params = proposal_params(params, top_n, candidates, mean=MEAN, std=STD)
    inputs = {"p": p, "d": d[..., None, None], "rois": rois[..., None, None], "info": INFO}
    text = layer("RCNNProposal", params, "p d rois info")
    check_net(tenon, ort, inputs, text, {"y": select(per_image, top_n, candidates)}, free=(0,))


def align_layer(params, bottoms="x rois"):
    return layer("DFMBPSROIAlign", f"dfmb_psroi_pooling_param {{ {params} }}", bottoms)


def test_roi_align_by_hand(tenon, ort):
    # The map is 10 y + x, and each region is one bin of 2 x 2 samples.
    # 1: the start 0.9 is cut to 0, so the samples are at 0.5 and 1.5 on each axis: 11.
    # 2: x is 2.5, half column 2 and half nothing, and 3.5, which does not count: 12 / 2.
    # 3: the start -0.9 is cut to 0 too. 4 is off the map, and 5 is a filler.
    rois = [
        [0, 0.9, 0.9, 2.9, 2.9],
        [0, 2, 0, 4, 2],
        [0, -0.9, 0, 1.1, 2],
        [0, 7, 7, 9, 9],
        [-1] * 5,
    ]
    inputs = {"x": [[[[0, 1, 2], [10, 11, 12], [20, 21, 22]]]], "rois": rois}
    text = align_layer(
        "heat_map_a: 1 output_dim: 1 group_height: 1 group_width: 1 pooled_height: 1 "
        "pooled_width: 1 sample_per_part: 2"
    )
    check_net(tenon, ort, inputs, text, {"y": np.reshape([11, 6, 11, 0, 0], (5, 1, 1, 1))})


@pytest.mark.parametrize("deformed", [False, True])
def test_roi_align(tenon, ort, deformed):
    rng = np.random.default_rng(4)
    x, rois = rng.normal(size=(2, 4 * 2 * 3, 9, 11)), regions(rng, 12)
    offsets = rng.normal(size=(12, 4, 2, 3))

    def samples(first, last, index, bins, shift, size):
        margin = (last - first + 1) * 0.1
        begin, end = (first - margin - 1.5) / 4, (last + margin - 1.5) / 4
        span = max(end - begin, 0.1)
        start = math.trunc(index * span / bins + begin + 0.3 * shift * span)
        return [at for u in range(3) if -1 < (at := start + (u + 0.5) * span / bins / 3) < size]

    expected = np.zeros((12, 4, 4, 5))
    for r, c, i, j in np.ndindex(expected.shape):
        n, x1, y1, x2, y2 = rois[r].tolist()
        dx, dy = offsets[r, c // 2 * 2 :, i * 2 // 4, j * 3 // 5][:2] if deformed else (0, 0)
        points = list(
            itertools.product(samples(y1, y2, i, 4, dy, 9), samples(x1, x2, j, 5, dx, 11))
        )
        if 0 <= n < 2 and points:
            plane = np.pad(x[int(n), (c * 2 + i * 2 // 4) * 3 + j * 3 // 5], 1)
            for v, u in points:
                patch = plane[math.floor(v) + 1 :, math.floor(u) + 1 :][:2, :2]
                expected[r, c, i, j] += (
                    [1 - v % 1, v % 1] @ patch @ [1 - u % 1, u % 1] / len(points)
                )
    inputs = {"x": x, "rois": rois[..., None, None]} | ({"offsets": offsets} if deformed else {})
    params = """heat_map_a: 4 heat_map_b: 1.5 pad_ratio: 0.1 output_dim: 4 sample_per_part: 3
        group_height: 2 group_width: 3 pooled_height: 4 pooled_width: 5
        trans_std: 0.3 part_height: 2 part_width: 3"""
    text = align_layer(params, " ".join(inputs))
    check_net(tenon, ort, inputs, text, {"y": expected}, free=(0,))
