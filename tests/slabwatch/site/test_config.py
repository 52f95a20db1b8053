import pytest

from slabwatch.site.config import load_site


def test_only_a_name_is_needed_and_paths_lie_beside_the_file(tmp_path):
    (tmp_path / "site.yaml").write_text("name: 12\nledger: tables/ledger.csv\n")
    site = load_site(tmp_path / "site.yaml")
    assert (site.name, site.redis, site.source.protocol) == ("12", None, "asn")
    assert (site.state_dir, site.ledger) == (tmp_path / "state", tmp_path / "tables/ledger.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_configuration_in_a_windows_encoding_is_read(tmp_path, encoding):
    (tmp_path / "site.yaml").write_bytes("# 注\r\nname: 北桥\r\n".encode(encoding))
    assert load_site(tmp_path / "site.yaml").name == "北桥"


@pytest.mark.parametrize("name", ["007", "1.10", "no", "2027-03-01", "2027-13-45", "12:30"])
def test_a_name_stays_as_typed(tmp_path, name):
    (tmp_path / "site.yaml").write_text(f"name: {name}\nsimulated: yes\nsource: {{silence_s: 1e2}}")
    site = load_site(tmp_path / "site.yaml")
    assert (site.name, site.simulated, site.source.silence_s) == (name, True, 100)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "name: my-site"),
        ("state_dir: here", "name: required"),
        ("name: a\nsorce: {}", "sorce: unknown key"),
        ("name: a\nname: b", "line 2: name is given twice"),
        ("name: a\nsource:\n\tprotocol: asn", "line 3"),
        ("name: a\nsource: {protocol: raw}", "give channels and spacing_m"),
        ("name: a\nsource: {channels: 9000}", "only for protocol raw"),
        ("name: a\nsource: {endpoint: 'localhost:3333'}", "source.endpoint: expected tcp://"),
        ("name: a\nsource: {endpoint: 'tcp://*:3333'}", "source.endpoint: expected tcp://"),
        ("name: a\nsource: {spacing_m: .nan}", "source.spacing_m"),
        ("name: a\nredis: {url: 'redis://:secret@host:port'}", "redis.url: expected redis://"),
        ("name: a\nredis: {url: 'redis://:12/secret@host'}", "redis.url: expected redis://"),
        ("name: a\nredis: {url: 'redis://:secret@host', password_file: p}", "keep only the file"),
        ("name: a\nredis: {ca_file: ca.pem}", "rediss://"),
        ("name: a\nhttp: {listen: '0.0.0.0:9470'}", "other computers can reach"),
        ("name: a\nhttp: {listen: '[::]:9470'}", "other computers can reach"),
        ("name: a\nretention: {max_gb: 0}", "retention.max_gb"),
        ("name: a\nredis: yes", "redis: expected keys and values"),
        ("name: a\nhttp: {listen: 9470}", "http.listen: expected HOST:PORT"),
        ("name: a\nstate_dir: ~no-such-user/state", "state_dir"),
        ('name: a\nstate_dir: "a\\0b"', "state_dir"),
        ("name: !!python/name:os.getcwd", "line 1"),
        ("name: !!set a", "line 1"),
        ("name: a\n? [1]\n: 2", "line 2"),
        pytest.param("name: " + "[" * 600, "nested", id="nested"),
        pytest.param("#" * (2 << 20), "larger than", id="huge"),
        ("name: 北桥", "UTF-8"),
    ],
)
def test_a_bad_configuration_gives_one_line_with_its_place_and_cause(cli, tmp_path, text, cause):
    (tmp_path / "site.yaml").write_bytes(text.encode("gbk"))
    line = cli("passages", "-c", tmp_path / "site.yaml").refusal
    assert "site.yaml" in line and cause in line and "secret" not in line.replace("secret_file", "")


def test_a_missing_configuration_is_named(cli, tmp_path):
    assert "none.yaml: No such file" in cli("run", "-c", tmp_path / "none.yaml").refusal
