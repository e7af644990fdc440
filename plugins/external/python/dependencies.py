"""`list FOLDER [REQUIREMENT...]` prints what a plugin needs and this interpreter lacks, one requirement on each line.

`install VENV [REQUIREMENT...]` makes a virtual environment that has those, and also sees this interpreter's packages.
"""

import sys

# `python -c` imports from the current folder first. That folder is untrusted, so remove it from the path.
sys.path[:] = [folder for folder in sys.path if folder]

HERMES = "hermes-agent==0.19.0"
# An import of a Hermes Agent module for which Waypost has no stand-in.
HERMES_IMPORT = (
    r"(?m)^\s*(?:from|import) (?:agent|gateway|hermes_cli|plugins|tools)\."
    r"(?!(?:auxiliary_client|config|interrupt|plugin_llm|plugin_registries|plugins|registry)\b)"
)


def declared(path: str) -> list[str]:
    import re
    import tomllib
    from pathlib import Path

    folder, found = Path(path), []
    if (file := folder / "requirements.txt").is_file():
        data = file.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        lines = [re.split(r"(?:^|\s)(?:#|--hash)", line)[0] for line in re.sub(r"\\\r?\n", " ", text).splitlines()]
        # Options are left out, because one could point pip at another index.
        found += [line.strip() for line in lines if line.strip()[:1].isalnum()]
    if (file := folder / "pyproject.toml").is_file():
        found += tomllib.loads(file.read_text("utf-8-sig")).get("project", {}).get("dependencies", [])
    code = (file for file in folder.rglob("*.py") if not {"tests", ".venv"} & set(file.relative_to(folder).parts))
    if any(re.search(HERMES_IMPORT, file.read_text("utf-8", "replace")) for file in code):
        found.append(HERMES)
    return found


def is_installed(requirement: str) -> bool:
    import re
    from importlib.metadata import distributions

    return any(distributions(name=re.split(r"[^\w.-]", requirement)[0]))


def install(folder: str, requirements: list[str]) -> int:
    import site
    import subprocess
    import sysconfig
    import venv
    from pathlib import Path

    venv.create(folder, symlinks=True, with_pip=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": folder, "platbase": folder})
    shared = site.getsitepackages() + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)
    lines = [f"import site; site.addsitedir({path!a})\n" for path in shared]
    Path(packages, "waypost-shared.pth").write_text("".join(lines))
    pip = [f"{folder}/bin/python", "-P", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-input"]
    return subprocess.call([*pip, "--", *requirements]) if requirements else 0


def main() -> None:
    command, folder, *given = sys.argv[1:]
    if command == "install":
        sys.exit(install(folder, given))
    wanted = dict.fromkeys(requirement.strip() for requirement in given + declared(folder))
    # An installed package may have the wrong version, so if anything is missing, pip is given the whole list.
    missing = [requirement for requirement in wanted if requirement and not is_installed(requirement)]
    if missing:
        print("\n".join(it for it in wanted if it in missing or (it and it != HERMES)))


main()
