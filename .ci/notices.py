"""Prints the licences of the crates in files from `cargo metadata`, each text once."""

import json
import sys
from collections import defaultdict
from pathlib import Path

NAMES = ("licen", "unlicen", "copying", "copyright", "notice")

holders = defaultdict(set)
for metadata in sys.argv[1:]:
    for crate in json.loads(Path(metadata).read_bytes())["packages"]:
        if crate["source"] is None:
            continue
        folder = Path(crate["manifest_path"]).parent
        files = [file for file in folder.iterdir() if file.is_file() and file.name.lower().startswith(NAMES)]
        texts = [file.read_text("utf-8", "replace").strip() for file in files]
        for text in texts or [f"These ship no text. Their licence is {crate['license']}."]:
            holders[text].add(f"{crate['name']} {crate['version']} ({crate['license']})")

for crates, text in sorted((sorted(crates), text) for text, crates in holders.items()):
    print("=" * 80, *crates, "", text, "", sep="\n")
