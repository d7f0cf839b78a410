"""Tests that need the right to raise a hard limit, which a container seldom has."""

from support.program import PYTHON

PROBE = """
import os, resource
print(os.sched_getscheduler(0) == os.SCHED_OTHER, *resource.getrlimit(resource.RLIMIT_RTPRIO))
print(*resource.getrlimit(resource.RLIMIT_NICE))
"""


def test_a_priority_is_not_inherited(sandlot):
    raised = ["prlimit", "--rtprio=10", "--nice=30", "chrt", "--rr", "1"]
    assert sandlot.outside(*raised, PYTHON, "-c", PROBE).stdout == "False 10 10\n30 30\n"
    assert sandlot.outside(*raised, sandlot.program, "run", "-c", PROBE).stdout == "True 0 0\n0 0\n"
