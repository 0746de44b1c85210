import re
import tomllib
from pathlib import Path

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from sqlweir_policy.catalog.findings import Findings
from sqlweir_proxy.files import read_document
from tests.deploy.shipped import ALERTS, COMPOSE, CONFIGS, DATABASE, DEPLOY, DEPLOYMENT, PANEL_QUERIES, deployed
from tests.support.database import rows

POD = DEPLOYMENT["spec"]["template"]
(SIDECAR,) = POD["spec"]["initContainers"]
PROBES = [SIDECAR[kind]["httpGet"] for kind in ("startupProbe", "readinessProbe", "livenessProbe")]


@pytest.mark.parametrize("name", CONFIGS)
def test_a_shipped_file_loads_and_guards(name, shop_reader, tmp_path):
    (tmp_path / "untouched.toml").write_text(CONFIGS[name])
    read_document(tmp_path / "untouched.toml", findings := Findings())
    assert not list(findings)
    with deployed(name, tmp_path, shop_reader) as (proxy, url), proxy.connect("ana", database=DATABASE) as ana:
        assert list(rows(ana, "SELECT SUM(total) FROM orders")) == [(55,)]
        for probe in PROBES:
            assert httpx2.get(url + probe["path"], timeout=60, trust_env=False).status_code == 200


def test_every_series_of_the_dashboard_the_alerts_and_the_docs_exists(shop_reader, tmp_path):
    with deployed("kubernetes", tmp_path, shop_reader) as (_, url):
        families = list(text_string_to_metric_families(httpx2.get(f"{url}/metrics", timeout=60, trust_env=False).text))
    samples = [sample for family in families for sample in family.samples]
    for query in PANEL_QUERIES + [alert["expr"] for alert in ALERTS]:
        selectors = re.findall(r"\b((?:sqlweir|process)_\w+)(?:{(.*?)})?", query)
        assert selectors or query.startswith("up{")
        for name, labels in selectors:
            series = [sample.labels for sample in samples if sample.name == name]
            assert series, name
            for label, values in re.findall(r'(\w+)[=!~]+"([\w|]+)"', labels):
                assert set(values.split("|")) <= {each[label] for each in series}, query
    documented = set(re.findall(r"`((?:sqlweir|process)_\w+)", (DEPLOY.parent / "docs/deployment.md").read_text()))
    assert {name.removesuffix("_total") for name in documented} == {family.name for family in families}


def test_the_sidecar_opens_only_the_admin_port_and_is_probed_there():
    server = tomllib.loads(CONFIGS["kubernetes"])["server"]
    assert not server.keys() & {"listen", "http", "plaintext_from"}
    ports = {probe["port"] for probe in PROBES} | {port["containerPort"] for port in SIDECAR["ports"]}
    ports.add(int(POD["metadata"]["annotations"]["prometheus.io/port"]))
    assert [f"0.0.0.0:{port}" for port in ports] == [server["admin"]]


def test_each_path_and_variable_of_a_container_is_provided():
    service = COMPOSE["services"]["sqlweir"]
    provided = {
        "compose": ([volume.split(":")[1] for volume in service["volumes"]], set(service["environment"])),
        "kubernetes": ([m["mountPath"] for m in SIDECAR["volumeMounts"]], {entry["name"] for entry in SIDECAR["env"]}),
    }
    for name, (mounts, variables) in provided.items():
        assert set(re.findall(r'_env = "(\w+)"', CONFIGS[name])) == variables
        for path in re.findall(r'["=](/[^"]+)"', CONFIGS[name]):
            assert any(Path(path).is_relative_to(mount) for mount in mounts), path


def test_what_the_image_copies_exists_and_is_let_into_the_build():
    lines = re.findall(r"^COPY (?!--)(.*) \S+$", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    copied = {name for line in lines for name in line.split()}
    assert copied == set(re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE))
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())
    assert copied > set(project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"])
    assert all((DEPLOY.parent / name).exists() for name in copied)
