"""Clients that cannot share the project's environment. Each is installed into the cache folder on first use."""

import json
import os
import platform
import subprocess
import sys

from sqlweir_proxy.demo.install import cached, fetch

NODE_PACKAGES = {"mysql2": "3.27.0", "@bytebase/dbhub": "2.1.0"}


def mysql_cli():
    return fetch("mysql-server 8.4.*", "mysql-client 8.4.*") / "mysql"


def mysqlclient_python():
    """conda-forge's build, because PyPI's needs a compiler and MySQL's headers."""
    return fetch("python 3.12.*", "mysqlclient 2.2.*") / "python"


def mycli():
    """It pins another sqlglot."""
    return environment_with("mycli==2.30.1") / "mycli"


def newest_connector_python():
    """The project's environment has the last release with a C extension."""
    return environment_with("mysql-connector-python==26.10.0") / "python"


def environment_with(requirement):
    def fill(folder):
        subprocess.run([os.path.realpath(sys.executable), "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", requirement], check=True)

    return cached(f"{requirement.replace('==', '-')}-python-{platform.python_version()}", fill) / "bin"


def node():
    return fetch("nodejs 24.*") / "node"


def node_modules():
    def fill(folder):
        folder.mkdir()
        (folder / "package.json").write_text(json.dumps({"private": True, "dependencies": NODE_PACKAGES}))
        path = {"PATH": f"{node().parent}{os.pathsep}{os.environ['PATH']}"}
        npm = [node().parent / "npm", "install", "--omit=optional", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(npm, cwd=folder, env=os.environ | path, check=True)

    return cached("-".join(["node-clients", *NODE_PACKAGES.values()]), fill) / "node_modules"
