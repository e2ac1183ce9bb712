"""Finding the programs of other projects that the benchmarks and the tests call."""

import os
import shutil
import sysconfig


def find_tool(name: str) -> str | None:
    """Search PATH outside this Python's environment, where pynetdicom installs scripts with the names of DCMTK's."""
    folders = [folder for folder in os.get_exec_path() if folder != sysconfig.get_path("scripts")]
    return shutil.which(name, path=os.pathsep.join(folders))
