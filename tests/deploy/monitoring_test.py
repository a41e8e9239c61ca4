"""The dashboard and the alerts against a real Prometheus that scrapes a real rxhashd."""

import http.client
import json
import math
import os
import re
import shutil
import signal
import subprocess
import time
import unittest
import urllib.parse
from collections.abc import Callable
from pathlib import Path

import yaml
from deploy_support import (
    BIN,
    BLOCK_BLOB,
    BLOCK_DIFFICULTY,
    BLOCK_KEY,
    DEPLOY,
    VERIFY_BLOCK,
    background,
    needs,
    read_until,
    run,
    scratch_folder,
    serve,
)

HERE = Path(__file__).parent
DASHBOARD = DEPLOY / "grafana/dashboards/rxhash.json"
ALERTS = DEPLOY / "prometheus/alerts.yml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]

PANELS_THAT_NEED_A_GPU = {"GPU time by stage"}
VARIABLES = {"$instance": ".+", "$device": ".+", "$__rate_interval": "10m", "$__range": "10m"}


def get(address: str, path: str) -> tuple[int, str]:
    connection = http.client.HTTPConnection(address)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def wait_until(condition: Callable[[], bool]) -> None:
    """Gives up in silence, so that the checks which follow can say what is missing."""
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.25)


def issue_certificate(folder: Path, days: int) -> None:
    request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=rxhash -days {days}"
    names = "subjectAltName=IP:127.0.0.1"
    run("openssl", *request.split(), "-addext", names, "-keyout", "tls.key", "-out", "tls.crt", cwd=folder)


def dashboard_queries() -> list[tuple[str, str]]:
    """Each panel's or variable's name, with a query of its."""
    dashboard = json.loads(DASHBOARD.read_text())
    queries = [(panel["title"], target["expr"]) for panel in dashboard["panels"] for target in panel.get("targets", [])]
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            series, label = variable["query"].removeprefix("label_values(").removesuffix(")").rsplit(", ", 1)
            # Drops the series that lack the label.
            queries.append((variable["name"], f"{series} unless on ({label}) vector(0)"))
    return [(name, re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], query)) for name, query in queries]


def alert_selectors() -> list[tuple[str, str]]:
    selector = re.compile(r"\b(?:up|rxhash_\w+|process_\w+)(?:\{[^}]*\})?")
    return [(rule["alert"], found) for rule in RULES for found in selector.findall(rule["expr"])]


class Prometheus:
    """Runs with the shipped configuration, less its target and intervals, until the test ends.

    An alert that would wait for up to two minutes fires at once.
    """

    def __init__(self, test: unittest.TestCase, target: str) -> None:
        folder = scratch_folder(test)
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        (job,) = config["scrape_configs"]
        job["static_configs"] = [{"targets": [target]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        (folder / "alerts.yml").write_text(re.sub(r"for: [12]m\n", "for: 0s\n", ALERTS.read_text()))
        flags = (f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data")
        process = test.enterContext(
            background("prometheus", *flags, "--web.listen-address=127.0.0.1:0", stderr=subprocess.STDOUT)
        )
        self.address = read_until(process, 'msg="Listening on"')[-1].split("address=")[1].split()[0]
        wait_until(lambda: get(self.address, "/-/ready")[0] == 200)

    def has_data(self, query: str) -> bool:
        status, body = get(self.address, "/api/v1/query?" + urllib.parse.urlencode({"query": query}))
        assert status == 200, f"{query}: {body}"
        return any(math.isfinite(float(series["value"][1])) for series in json.loads(body)["data"]["result"])

    def firing(self) -> set[str]:
        alerts = json.loads(get(self.address, "/api/v1/alerts")[1])["data"]["alerts"]
        # On a slow machine a scrape may time out, which is no part of this test.
        return {alert["labels"]["alertname"] for alert in alerts if alert["state"] == "firing"} - {"RxhashDown"}

    def without_data(self, queries: list[tuple[str, str]]) -> set[str]:
        return {name for name, query in queries if not self.has_data(query)}


class MonitoringTest(unittest.TestCase):
    @needs("prometheus")
    @needs("openssl")
    def test_a_bad_day_fires_its_alerts_and_every_query_returns_data(self) -> None:
        folder = scratch_folder(self)
        tokens, token = folder / "tokens", folder / "token"
        token.write_text("a-token-for-the-monitoring-test\n")
        tokens.write_text("a-token-for-the-monitoring-test name=pool-a\n")
        issue_certificate(folder, days=30)
        tls = ("--tls-cert", folder / "tls.crt", "--tls-key", folder / "tls.key")
        server = self.enterContext(serve(*tls, "--token-file", tokens, "--max-key-size=32"))
        prometheus = Prometheus(self, server.metrics)
        # A rate needs a sample from before the load.
        wait_until(lambda: prometheus.has_data("rxhash_build_info"))

        stranger = (BIN / "rxhash", "--server", server.grpc, "--tls-ca", folder / "tls.crt")
        client = (*stranger, "--token-file", token)
        run(*client, *VERIFY_BLOCK)
        wait_until(lambda: prometheus.has_data('rate(rxhash_verdicts_total{verdict="valid"}[1m]) > 0'))
        self.assertEqual(prometheus.firing(), set())

        run(*client, "hash", "--key", "00" * 33, "--input", "00", status=2)
        run(*stranger, *VERIFY_BLOCK, status=2)
        bad_shares = "".join(f"{BLOCK_KEY},{BLOCK_BLOB[:-2]}{i:02x},{BLOCK_DIFFICULTY}\n" for i in range(25))
        run(*client, "verify", "--file", "-", stdin="key,input,difficulty\n" + bad_shares, status=1)
        issue_certificate(folder, days=2)
        tokens.write_text("a-token-for-the-monitoring-test may=everything\n")
        os.kill(server.pid, signal.SIGHUP)

        expected = {"RxhashInvalidShares", "RxhashCertificateExpiring", "RxhashReloadFailed"}
        wait_until(lambda: prometheus.firing() >= expected)
        self.assertEqual(prometheus.firing(), expected)
        self.assertTrue(prometheus.has_data('ALERTS{alertname="RxhashInvalidShares", client="pool-a"}'))

        queries = dashboard_queries() + alert_selectors()
        wait_until(lambda: prometheus.without_data(queries) == PANELS_THAT_NEED_A_GPU)
        self.assertEqual(prometheus.without_data(queries), PANELS_THAT_NEED_A_GPU)
        run("promtool", "check", "metrics", stdin=get(server.metrics, "/metrics")[1])

    def test_no_two_panels_overlap(self) -> None:
        places = [panel["gridPos"] for panel in json.loads(DASHBOARD.read_text())["panels"]]
        cells = [(at["x"] + x, at["y"] + y) for at in places for x in range(at["w"]) for y in range(at["h"])]
        self.assertEqual(len(cells), len(set(cells)))

    @needs("promtool")
    def test_every_alert_passes_its_unit_test_and_says_what_to_do(self) -> None:
        run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
        run("promtool", "test", "rules", HERE / "alerts_test.yml")
        tests = yaml.safe_load((HERE / "alerts_test.yml").read_text())["tests"]
        fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if "exp_alerts" in case}
        self.assertEqual(fired, {rule["alert"] for rule in RULES if rule["annotations"].get("action")})
        self.assertEqual(len(fired), len(RULES))

    @needs("npm")
    def test_the_dashboard_fits_grafanas_schema(self) -> None:
        folder = scratch_folder(self)
        shutil.copytree(HERE / "grafana", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules"))
        run("npm", "ci", "--prefer-offline", "--ignore-scripts", "--no-audit", cwd=folder)
        real = DASHBOARD.read_text()
        # The faulty copies show that the check reaches the panels' own options.
        sources = {
            "real": real,
            "bad_name": real.replace('"graphMode"', '"graphMood"'),
            "bad_value": real.replace('"drawStyle": "points"', '"drawStyle": "dots"'),
        }
        for name, text in sources.items():
            (folder / f"{name}.ts").write_text(f'export const dashboard: import("./schema").Dashboard = {text}')
        errors = run("npm", "run", "--silent", "check", cwd=folder, status=2)
        faulty = set(re.findall(r"^(\S+)\.ts\(", errors, re.MULTILINE))
        self.assertEqual(faulty, {"bad_name", "bad_value"}, errors)
