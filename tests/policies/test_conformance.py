from itertools import count

import pytest
from pydantic import PrivateAttr

from roigate_policies import Policy, Proposal
from roigate_policies.conformance import check_policy, findings
from roigate_policies.registry import BUILT_INS, built_in


@pytest.mark.parametrize("name", BUILT_INS)
def test_every_built_in_conforms_and_describes_itself(name):
    policy = built_in(name)
    check_policy(policy)
    assert policy.name == name
    assert policy.__doc__
    assert all(field.description for field in type(policy).model_fields.values())


def hold(reason="Holding.", **more):
    return Proposal(retrain=False, reason=str(reason), **more)


TICKS = count()


def reads_a_clock(snapshot, state):
    return hold(next(TICKS))


def counts_calls(snapshot, state):
    calls = state.get("calls", 0) + 1
    return Proposal(retrain=calls % 10 == 0, reason="Every tenth.", state={"calls": calls})


def expects_no_gaps(snapshot, state):
    by_index = {window.index: window for window in snapshot.windows}
    return hold([by_index[index].loss for index in range(max(by_index, default=0))[-3:]])


def hoards(snapshot, state):
    return hold(state={"log": state.get("log", "") + "x" * 2000})


@pytest.mark.parametrize(
    ("propose", "check", "problem"),
    [
        (reads_a_clock, "deterministic", "for the same snapshot and state"),
        (counts_calls, "repeated calls", "three times a window"),
        (lambda s, state: hold(s.windows[-1].loss), "empty evidence", "0 windows of evidence: IndexError"),
        (expects_no_gaps, "gaps", "KeyError"),
        (expects_no_gaps, "sparse evidence", "KeyError"),
        (lambda s, state: hold(3 / s.retrain_usd), "zero loss and zero price", "ZeroDivisionError"),
        (
            lambda s, state: hold(
                recipe="long" if s.recipes or state else None, state={"seen": 1} if s.recipes else state
            ),
            "recipes",
            "recipe names 'long'",
        ),
        (lambda s, state: hold(s.recipes and next(TICKS)), "deterministic", "for the same snapshot"),
        (hoards, "long history", "the limit is"),
    ],
)
def test_each_fault_is_caught_by_its_check(propose, check, problem):
    found = {finding.check: finding.problem for finding in findings(lambda: propose)}
    assert problem in found[check]


def test_memory_outside_the_state_is_caught():
    class Forgetful(Policy):
        name = "forgetful"
        _first: dict = PrivateAttr(default_factory=dict)

        def propose(self, snapshot, state):
            return hold(self._first.setdefault("window", snapshot.window))

    with pytest.raises(AssertionError, match=r"conform\nstate survives a restart: [^\n]*$"):
        check_policy(Forgetful())
