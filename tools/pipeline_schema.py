"""Prints the JSON Schema of pipeline files: `tenon passes --all --json | pipeline_schema.py`."""

import json
import sys
from typing import Any

Schema = dict[str, Any]

STRING: Schema = {"type": "string"}
NUMBER: Schema = {"type": "number"}
BOOLEAN: Schema = {"type": "boolean"}
# Offered for completion. The 8-bit floats and the narrower types are valid too.
ELEMENT_TYPES = [
    *("float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool"),
    *("float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
]


def ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def whole(lowest: int, highest: int | None = None) -> Schema:
    return {"type": "integer", "minimum": lowest} | ({"maximum": highest} if highest else {})


def list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def map_of(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def any_of(*choices: Schema) -> Schema:
    return {"anyOf": list(choices)}


def said(description: str, schema: Schema) -> Schema:
    return {"description": description, **schema}


def record(required: dict[str, Schema], optional: dict[str, Schema] | None = None) -> Schema:
    return {
        "type": "object",
        "properties": required | (optional or {}),
        "required": list(required),
        "additionalProperties": False,
    }


def offered(*names: str) -> Schema:
    """Any string, with these offered for completion."""
    return any_of({"enum": list(names)}, STRING)


def pass_name(passes: list[Schema]) -> Schema:
    """The built-in names are offered; those of rules and plugins are valid too."""
    return any_of(*(said(p["purpose"], {"const": p["name"]}) for p in passes), STRING)


def option(spec: Schema) -> Schema:
    kinds = {bool: BOOLEAN, int: {"type": "integer"}, float: NUMBER, str: STRING}
    kind = kinds.get(type(spec["default"]), list_of(STRING))
    return said(spec["doc"], {**kind, "default": spec["default"]})


def options_by_pass(passes: list[Schema], key: str) -> Schema:
    """Where `key` names a built-in pass, `options` may hold only that pass's."""

    def when(names: list[str], options: list[Schema]) -> Schema:
        return {
            "if": {"properties": {key: {"enum": names}}, "required": [key]},
            "then": {
                "properties": {"options": record({}, {o["name"]: option(o) for o in options})}
            },
        }

    cases = [when([p["name"]], p["options"]) for p in passes if p["options"]]
    return {"allOf": [*cases, when([p["name"] for p in passes if not p["options"]], [])]}


def entry(passes: list[Schema]) -> Schema:
    return any_of(
        ref("pass"),
        record({"name": ref("pass")}, {"options": ref("options")})
        | options_by_pass(passes, "name"),
        said(
            "Runs these until nothing changes, at most `max` times.",
            record({"repeat": list_of(ref("entry"))}, {"max": whole(1, 1000)}),
        ),
    )


def edit(passes: list[Schema]) -> Schema:
    return any_of(
        record({"delete": any_of(ref("pass"), whole(0))}),
        record({"insert": ref("entry"), "before": ref("pass")}),
        record({"insert": ref("entry"), "after": ref("pass")}),
        record({"insert": ref("entry"), "at": whole(0)}),
        record({"append": ref("entry")}),
        record({"append_analysis": ref("analysis_pass")}),
        record({"configure": ref("pass"), "options": ref("options")})
        | options_by_pass(passes, "configure"),
    )


def bounds() -> Schema:
    limits = dict.fromkeys(("min", "max", "above", "below"), NUMBER) | {"multiple_of": whole(1)}
    return any_of(whole(0), record({}, limits) | {"minProperties": 1})


def condition() -> Schema:
    def some_of(subject: str, tests: dict[str, Schema], more: dict[str, Schema]) -> Schema:
        name = {"name": said("What `tenon explain` calls this condition.", STRING)}
        return record({subject: STRING}, tests | more | name) | any_of(
            *({"required": [test]} for test in tests)
        )

    element_type = ref("element_type")
    value_tests = {
        "equals": any_of(NUMBER, list_of(NUMBER)),
        "within": said("Of each element of a constant.", ref("bounds")),
        "constant": BOOLEAN,
        "rank": ref("bounds"),
        "shape": said(
            'Each size is bounded, named or "?". "..." is any number of axes.',
            list_of(any_of(ref("bounds"), STRING)),
        ),
        "elements": ref("bounds"),
        "count": said("Of the values of a list, or the steps of a chain.", ref("bounds")),
        "type": any_of(element_type, list_of(element_type)),
        **dict.fromkeys(("same_shape", "same_type", "same_value"), STRING),
    }
    tolerance = {"tolerance": said("Relative, for `equals` with one number.", NUMBER)}
    attribute_tests = {
        "equals": any_of(NUMBER, STRING, list_of(NUMBER), list_of(STRING)),
        "within": ref("bounds"),
    }
    axis_of = {"axis_of": said("Makes `equals` compare axes of this value.", STRING)}
    return any_of(
        some_of("value", value_tests, tolerance), some_of("attribute", attribute_tests, axis_of)
    )


def rule() -> Schema:
    return record(
        {
            "name": said("Of the pass. Rules of one name make one pass.", STRING),
            "match": said("In ONNX's text syntax: (x) => (y) { y = Relu(x) }", STRING),
            "replace": said("A function of names that `match` binds.", STRING),
        },
        {
            "where": list_of(condition()),
            "purpose": said("One sentence, for lists and reports.", STRING),
            "optional": said("Inputs of `match` that may be left out.", list_of(STRING)),
            "shared": said("Inner values of `match` that others may read.", list_of(STRING)),
            "compute": said("Values of `replace` that become constants.", list_of(STRING)),
            "scope": said(
                'Where the matched nodes lie, by name. A leading "!" excludes.',
                any_of(STRING, list_of(STRING)),
            ),
            "opsets": said("The version to import of each new domain.", map_of(whole(1))),
        },
    )


def keys(listing: Schema) -> dict[str, Schema]:
    return {
        "$schema": STRING,
        "version": {"const": 1},
        "extends": said("Pipeline files to start from.", any_of(STRING, list_of(STRING))),
        "target": said("A target, or the path of a profile.", offered(*listing["targets"])),
        "passes": said("Replaces the target's default IR list.", list_of(ref("entry"))),
        "analysis_passes": said("Replaces the analysis list.", list_of(ref("analysis_pass"))),
        "edits": said("Changes to the lists, in order.", list_of(ref("edit"))),
        "skip": said("Passes to delete, after the edits.", list_of(ref("pass"))),
        "no_passes": said("Empties the IR list.", BOOLEAN),
        "rules": said("Each defines a pass, which runs where a list names it.", list_of(rule())),
        "plugins": said(
            "Shared libraries that add passes, operators and targets.", list_of(STRING)
        ),
        **listing["settings"],
    }


def schema_text(listing: Schema) -> str:
    passes = listing["passes"]
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "tenon pipeline file",
        "allowComments": True,
        **record({}, keys(listing)),
        "definitions": {
            "pass": pass_name(passes),
            "analysis_pass": pass_name(listing["analysis_passes"]),
            "options": map_of(any_of(BOOLEAN, NUMBER, STRING, list_of(STRING))),
            "element_type": offered(*ELEMENT_TYPES),
            "bounds": bounds(),
            "entry": entry(passes),
            "edit": edit(passes),
        },
    }
    return json.dumps(schema, indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    sys.stdout.write(schema_text(json.load(sys.stdin)))
