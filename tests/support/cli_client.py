"""Runs the `sandlot` commands that are clients of a server, and checks how they exit."""


def connect(sandlot, server):
    """Makes `sandlot`'s later commands talk to `server`. Returns `sandlot`."""
    sandlot.env |= {"SANDLOT_URL": server.url, "SANDLOT_API_KEY": server.key}
    return sandlot


def succeed(sandlot, *args, **options):
    """The stdout of a command that has to succeed."""
    done = sandlot.cli(*args, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def complaint(sandlot, *args, **options):
    """The stderr of a command that has to be refused."""
    done = sandlot.cli(*args, **options)
    assert (done.returncode, done.stdout) == (125, ""), done
    return done.stderr
