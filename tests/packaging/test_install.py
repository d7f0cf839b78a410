"""Building from a clone, and using what `make deb` and `make install` give once the clone has gone."""

import os
import re
import shutil
import subprocess

import pytest

from support.images import debian_root
from support.program import ROOT, Sandlot, output_of


def succeed(*command, **options):
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900, **options
    )
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def built(open_sandlot):
    """A folder with the package, and an installation under an awkward prefix."""
    with open_sandlot() as instance:
        folder = instance.home
        succeed("git", "-c", "safe.directory=*", "clone", f"file://{ROOT}", folder / "clone")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
        # Only the tests install clang, so a build must do without it.
        (folder / "absent").mkdir()
        (folder / "absent/clang").symlink_to(shutil.which("false"))
        environment["PATH"] = f"{folder}/absent:{environment['PATH']}"
        succeed("make", "deb", cwd=folder / "clone", env=environment)
        succeed("make", "install", f"PREFIX={folder}/my tools", cwd=folder / "clone", env=environment)
        [package] = (folder / "clone/build").glob("*.deb")
        package.rename(folder / "sandlot.deb")
        shutil.rmtree(folder / "clone")
        yield folder


@pytest.fixture
def share(built):
    return built / "my tools/share"


def test_an_installation_runs_code_under_any_prefix(built, sandlot):
    installed = Sandlot(built / "my tools/bin/sandlot", sandlot.folder("other"))
    assert output_of(installed.run("print(6 * 7)")) == "42\n"
    assert "--listen" in installed.cli("server", "--help").stdout
    assert f'"{built}/my tools/bin/sandlot' in (built / "my tools/share/sandlot/apparmor").read_text()
    unit = built / "my tools/lib/systemd/system/sandlot.service"
    assert succeed("sh", "-c", 'systemd-analyze verify --man=no "$0" 2>&1', unit).count("sandlot") == 0


def test_the_man_page_has_every_command_and_option(share, sandlot):
    page = subprocess.run(
        ["man", "--warnings", "-l", share / "man/man1/sandlot.1"],
        env=sandlot.env | {"MANWIDTH": "200"},
        capture_output=True,
        text=True,
    )
    assert (page.returncode, page.stderr) == (0, "")
    sections = dict(
        re.findall(r"^   sandlot (\w+)\n(.*?)(?=^ {0,3}\S)", page.stdout, re.MULTILINE | re.DOTALL)
    )
    assert list(sections) == re.findall(r"^  (\w+) ", sandlot.cli("--help").stdout, re.MULTILINE)
    for command in ("run", "server", "key"):
        options = re.findall(r"^  .{4}(--[\w-]+)", sandlot.cli(command, "--help").stdout, re.MULTILINE)
        assert options and [option for option in options if option not in sections[command]] == []


ZSH = r"""zmodload zsh/zpty; zpty z zsh -fi
zpty -w z "fpath+=(${(q)1}); autoload compinit; compinit -uD"
zpty -w z 'sandlot() { echo "$((6 * 7))=${@[-1]}=end"; }'
zpty -w z "$2"$'\t'; zpty -r z said '*42=*=end*'; said=${said##*42=}; echo ${said%%=end*}"""
BASH = """. "$0"; read -ra COMP_WORDS <<<"$1"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_sandlot; echo "${COMPREPLY[@]}" """
FISH = "source $argv[1]; complete -C $argv[2] | cut -f1"


def test_each_shell_completes_commands_verbs_and_options(share, sandlot):
    shells = [
        ("bash", "-c", BASH, share / "bash-completion/completions/sandlot"),
        ("zsh", "-fc", ZSH, "zsh", share / "zsh/site-functions"),
        ("fish", "--no-config", "-c", FISH, share / "fish/vendor_completions.d/sandlot.fish"),
    ]
    for shell in shells:
        for typed, completed in [("doc", "doctor"), ("key rev", "revoke"), ("run --work", "--workspace")]:
            done = sandlot.outside(*shell, f"sandlot {typed}")
            assert done.stdout.split() == [completed], (shell[0], done.stderr)


def test_the_package_installs_and_serves_on_a_fresh_debian(built, sandlot):
    root = sandlot.folder("root")
    succeed("tar", "--extract", "--numeric-owner", "--file", debian_root(), cwd=root)
    shutil.copy(built / "sandlot.deb", root)
    script = r"""
        mkdir -p /etc/apparmor.d/abi && touch /etc/apparmor.d/abi/4.0
        apt-get -qq update && apt-get -qq install --no-install-recommends /sandlot.deb >&2
        dpkg --verify sandlot && grep -o userns, /etc/apparmor.d/sandlot
        sandlot run -c 'print("as root")'

        install -d -o sandlot -m 700 /var/lib/sandlot
        export SANDLOT_STATE_DIR=/var/lib/sandlot
        setpriv --reuid sandlot --regid sandlot --clear-groups sandlot server --listen 127.0.0.1:0 >/banner &
        until grep -q SANDLOT_URL /banner; do kill -0 $!; sleep 0.1; done
        export "$(grep -o 'SANDLOT_URL=http.*' /banner)"
        sandlot run --sandbox "$(sandlot create)" -c 'print("through the server")'
        kill $! && wait $!

        apt-get -qq purge sandlot >&2
        ! command -v /usr/bin/sandlot && ! [ -L /etc/apparmor.d/sandlot ] && ls /var/lib/sandlot/sandlot.db
    """
    environment = sandlot.env | {
        "PATH": "/usr/sbin:/usr/bin",
        "DEBIAN_FRONTEND": "noninteractive",
        "HOME": "/",
    }
    del environment["SANDLOT_STATE_DIR"]
    enter = (ROOT / "scripts/enter-root", root)
    printed = succeed(*enter, "bash", "-euo", "pipefail", "-c", script, env=environment)
    assert printed.splitlines() == ["userns,", "as root", "through the server", "/var/lib/sandlot/sandlot.db"]
