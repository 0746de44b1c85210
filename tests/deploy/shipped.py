"""What deploy/ holds, and a proxy that runs on one of its configuration files."""

import json
import tomllib
from contextlib import contextmanager
from pathlib import Path

import yaml

from sqlweir_proxy.demo.launcher import HOST, free_port
from tests.support.proxy import PASSWORD, serve

DEPLOY = Path(__file__).parents[2] / "deploy"
CONFIG_MAP, DEPLOYMENT = yaml.safe_load_all((DEPLOY / "kubernetes/sidecar.yaml").read_text())
COMPOSE = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())
ALERTS = yaml.safe_load((DEPLOY / "monitoring/alerts.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]
PANEL_QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
CONFIGS = {
    "compose": (DEPLOY / "compose/config/sqlweir.toml").read_text(),
    "kubernetes": CONFIG_MAP["data"]["sqlweir.toml"],
    "systemd": (DEPLOY / "systemd/sqlweir.toml").read_text(),
}
DATABASE = "deployed_shop"


@contextmanager
def deployed(name, folder, reader):
    """Only its paths, addresses and database are replaced. Gives the proxy, and the URL for probes."""
    config = tomllib.loads(CONFIGS[name].replace('"shop.', f'"{DATABASE}.'))
    server, source, ana = config["server"], config["sources"]["main"], config["users"]["ana"]
    for key in ("listen", "http", "admin"):
        if key in server:
            server[key] = f"{HOST}:{free_port()}"
    for key in ("state", "audit"):
        server[key] = server[key].lstrip("/")
    source["url"] = reader.url
    if source.pop("tls_ca", None):
        source["tls"] = "off"
    for section, password in ((source, reader.password), (ana, PASSWORD)):
        if "password_file" in section:
            section["password_file"] = Path(section["password_file"]).name
            (folder / section["password_file"]).write_text(password + "\n")
    env = {"DB_PASSWORD": reader.password, "ANA_PASSWORD": PASSWORD, "SQLWEIR_KEY": "k" * 64}
    with serve(folder, config, env=env) as proxy:
        yield proxy, f"http://{server['admin']}" if "admin" in server else proxy.url
