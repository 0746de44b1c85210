"""The file on disk: as editors save it, and with the files that it includes."""

import errno
import glob
import os

import pytest

from sqlweir_policy.catalog.findings import Findings, PolicyError
from sqlweir_proxy import globs
from sqlweir_proxy.files import read_document, read_revocations

CLEAN = '''# Zoë's policy
[tables."shop.größen"]
tenant = "org"
rows = """
a = 1
AND b = 2"""
'''


def read(path):
    findings = Findings()
    return read_document(path, findings), [str(finding) for finding in findings]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / "main.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_saved_on_windows_reads_as_a_clean_one(tmp_path, encoding, newline):
    (tmp_path / "clean").write_bytes(CLEAN.encode())
    (tmp_path / "saved").write_bytes(CLEAN.replace("\n", newline).encode(encoding))
    document, found = read(tmp_path / "saved")
    assert (document, found) == read(tmp_path / "clean") and "shop.größen" in document.tables


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\n" + CLEAN.encode("cp1252"), "not UTF-8 at line 2"),
        ("[users.a]\nrole = “r”\n".encode(), "typographic quotes"),
        ('[users.a]\nrole\u00a0= "r"\n'.encode(), "U+00A0"),
        (b'[server]\nstate = "C:\\sqlweir"\n', "single quotes"),
        (b"```toml\n[roles]\n```\n", "Remove the ```"),
        (b"[roles", "not valid TOML"),
        (b"[roles.a]\n[roles.a]\n", "line 2"),
        (b"[tables.a]\ntenant = 'x'\ntenant = 'y'\n", "tenant is given twice"),
        (b"a = " + b"[" * 100_000, "deeply"),
        (b"a = " + b"9" * 5000, "not valid TOML"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_named_with_the_cause(tmp_path, data, cause):
    (tmp_path / "x.toml").write_bytes(data)
    with pytest.raises(PolicyError) as raised:
        read(tmp_path / "x.toml")
    assert "x.toml" in str(raised.value) and cause in str(raised.value)


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    with pytest.raises(PolicyError, match="sqlweir init"):
        read(tmp_path / "none.toml")
    with pytest.raises(PolicyError, match="Cannot read"):
        read(tmp_path)


def test_included_files_are_merged_at_every_depth(tmp_path):
    join = '[[joins]]\nfrom = "{}"\nto = "b"\n'
    files = {
        "main.toml": 'include = ["*.toml", "parts/*.toml", "parts/a.toml"]\n[roles.r]\nsql = "basic"\n'
        + join.format(1),
        "parts/a.toml": '[roles.r.tables."a.b"]\npublic = ["x"]\n' + join.format(2),
        "parts/b.toml": '[roles.r.tables."a.b"]\nrows = "x > 1"',
    }
    document, found = read(write(tmp_path / "odd [folder]", files))
    grant = document.roles["r"].tables["a.b"]
    assert not found and (document.roles["r"].sql, grant.public, grant.rows) == ("basic", ("x",), "x > 1")
    assert [join.child for join in document.joins] == ["1", "2"]


def test_a_number_in_quotes_is_told_from_a_wrong_number(tmp_path):
    _, (fault,) = read(write(tmp_path, {"main.toml": '[roles.r.budget]\nmax_rows = "1000"'}))
    assert fault.endswith("above 0, without quotes.")


@pytest.mark.parametrize(
    "pattern", ["*.toml", "*/*.toml", "**/*.toml", "a/**/?.toml", "*/x.toml", ".*/*", "[ab]/../m*", "none/*", "*/*/*"]
)
def test_a_pattern_matches_as_pythons_glob_does(tmp_path, pattern):
    write(tmp_path, dict.fromkeys(["main.toml", "a/x.toml", "a/.x.toml", "a/c/y.toml", "b/z.toml", ".d/x.toml"], ""))
    (tmp_path / "link").symlink_to("a")
    expected = sorted(glob.glob(pattern, root_dir=tmp_path, recursive=True))
    assert globs.matches(tmp_path, pattern) == ([tmp_path / name for name in expected], [])


@pytest.mark.parametrize("pattern", ["*/*.toml", "*/rules.toml", "**/rules.toml"])
def test_a_folder_that_cannot_be_read_loses_no_rule_unseen(tmp_path, monkeypatch, pattern):
    def closed_in_b(call):  # as no mode of a folder keeps root out
        def refusing(path, **options):
            if f"{path}/".startswith(f"{tmp_path}/b/"):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
            return call(path, **options)

        return refusing

    files = {"a/rules.toml": "users.al = { role = 'r', revoked = true }", "b/rules.toml": "# a row rule"}
    main = write(tmp_path, files | {"main.toml": f"include = ['{pattern}']"})
    for name in ("listdir", "stat", "lstat"):
        monkeypatch.setattr(os, name, closed_in_b(getattr(os, name)))
    _, (fault,) = read(main)
    assert f"Cannot read {tmp_path}/b" in fault and "Permission denied" in fault
    assert [each.name for each in read_revocations(main, ())] == ["al"]


def test_an_included_file_that_is_empty_is_pointed_out(tmp_path):
    _, (warning,) = read(write(tmp_path, {"main.toml": 'include = ["a.toml"]', "a.toml": "\n"}))
    assert warning.startswith("warning: include") and "a.toml is empty" in warning


def test_a_key_given_twice_names_both_files(tmp_path):
    grant = '[roles.r.tables."a.b"]\npublic = ["x"]'
    _, (fault,) = read(write(tmp_path, {"main.toml": 'include = ["?.toml"]', "a.toml": grant, "b.toml": grant}))
    assert fault.startswith('fault: roles.r.tables."a.b".public') and "a.toml and" in fault and "b.toml" in fault


@pytest.mark.parametrize(
    ("include", "cause"),
    [('["polcy/*.toml"]', "No file matches"), ('"a.toml"', "a list"), ('["a.toml"]', "includes files too")],
)
def test_an_include_that_cannot_be_followed_is_a_fault(tmp_path, include, cause):
    _, (fault,) = read(write(tmp_path, {"main.toml": f"include = {include}", "a.toml": "include = []"}))
    assert fault.startswith("fault: include") and cause in fault
