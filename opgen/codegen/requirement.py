"""How a new package depends on opgen, so that pip finds the one that wrote it."""

import json
from importlib.metadata import distributions
from pathlib import Path

import opgen


def opgen_source() -> str:
    """What follows `opgen` in a requirement: where it was installed from, or else its version."""
    home = Path(opgen.__file__).parents[1]
    if (home / "pyproject.toml").is_file():  # It runs from its source tree.
        return f" @ {home.as_uri()}"
    # An installer leaves this file unless the package came from an index. See PEP 610.
    installed = next(iter(distributions(name="opgen", path=[str(home)])), None)
    record = installed.read_text("direct_url.json") if installed else None
    if record is None:
        return f">={opgen.__version__}"
    origin = json.loads(record)
    url = origin["url"]
    if checkout := origin.get("vcs_info"):
        url = f"{checkout['vcs']}+{url}@{checkout['commit_id']}"
    if "subdirectory" in origin:
        url += f"#subdirectory={origin['subdirectory']}"
    return f" @ {url}"
