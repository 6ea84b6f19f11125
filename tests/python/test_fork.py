"""A forked child can go on with its parent's predictors. Each script is a process of its own."""

import os
import subprocess
import sys

from tests.python.conftest import ENVIRONMENT

PRELUDE = """
import faulthandler, os, sys, threading
import numpy as np, onnx, tenon

model = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 17]>
    g (float[n, 16, 32, 32] x) => (float[n, 16, 32, 32] y) <int64[4] s = {16, 16, 1, 1}> {
        w = ConstantOfShape<value = float[1] {0.5}>(s)
        y = Conv(x, w)
    }''')

def check(predictor, n=8):
    assert (predictor.run({"x": np.ones((n, 16, 32, 32), np.float32)})["y"] == 8).all()

def in_child(work):
    child = os.fork()
    if child == 0:
        faulthandler.dump_traceback_later(60, exit=True)
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def run(script):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + script]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | ENVIRONMENT)
    assert done.returncode == 0, done.stderr


def test_a_child_starts_threads_of_its_own():
    run("""
predictor = tenon.create_predictor(model, threads=3)
check(predictor)

def work():
    check(predictor)
    assert len(os.listdir("/proc/self/task")) >= 4  # With faulthandler's.

in_child(work)
check(predictor)
""")


def test_a_child_is_not_held_up_by_a_thread_that_was_running():
    run("""
predictor = tenon.create_predictor(model, threads=2)
done = threading.Event()

def serve():
    while not done.is_set():
        for n in range(20, 40):
            check(predictor, n)

thread = threading.Thread(target=serve)
thread.start()
try:
    for _ in range(20):
        in_child(lambda: (check(predictor), check(tenon.create_predictor(model))))
finally:
    done.set()
""")


def test_a_child_is_told_that_the_gpu_driver_is_gone():
    run("""
predictor = tenon.create_predictor(model, target="opencl")
check(predictor, 1)

def work():
    global predictor
    create = lambda: tenon.create_predictor(model, target="opencl")
    for use in (lambda: check(predictor, 1), lambda: check(predictor, 2), predictor.clone, create):
        try:
            use()
            os._exit(1)
        except tenon.Error as error:
            assert "before this process was forked" in str(error)
    del use
    predictor = None

in_child(work)
# This one ends as a program does, with the destructors of all that it inherited.
in_child(sys.exit)
check(predictor, 1)
""")
