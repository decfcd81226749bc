"""Reads a file with a real parser, and prints what that saw as JSON: consume.py KIND FILE."""

import json
import sys
from pathlib import Path

import html5lib
import junitparser
import yaml


def html(path: Path) -> object:
    parser = html5lib.HTMLParser(strict=True, namespaceHTMLElements=False)
    root = parser.parse(path.read_text())
    attributes = [pair for element in root.iter() for pair in element.attrib.items()]
    return {
        "tags": sorted({element.tag.rpartition("}")[2] for element in root.iter()}),
        "attributes": sorted({name for name, _ in attributes}),
        "links": sorted({value for name, value in attributes if name == "href"}),
        "anchors": [f"#{value}" for name, value in attributes if name == "id"],
        "text": "".join(root.itertext()),
    }


def junit(path: Path) -> object:
    cases = [case for suite in junitparser.JUnitXml.fromfile(str(path)) for case in suite]
    return {case.name: [[type(result).__name__, result.text] for result in case.result] for case in cases}


def documents(path: Path) -> object:
    return list(yaml.safe_load_all(path.read_text()))


READERS = {"html": html, "junit": junit, "yaml": documents}
json.dump(READERS[sys.argv[1]](Path(sys.argv[2])), sys.stdout)
