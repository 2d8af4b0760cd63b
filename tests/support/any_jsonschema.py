"""`from any_jsonschema import is_valid`: as any_numpy, for the jsonschema package."""

import os
import sys

SYSTEM_PYTHON = "/usr/bin/python3"

try:
    from jsonschema import Draft202012Validator
except ModuleNotFoundError:
    if sys.executable == SYSTEM_PYTHON:
        raise
    os.execv(SYSTEM_PYTHON, [SYSTEM_PYTHON, *sys.argv])


def is_valid(value: object, schema: object) -> bool:
    formats = Draft202012Validator.FORMAT_CHECKER
    return bool(Draft202012Validator(schema, format_checker=formats).is_valid(value))
