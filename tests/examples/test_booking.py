import asyncio
from pathlib import Path

import pytest
from aiohttp.test_utils import TestServer

from examples.booking.backend import Salon
from onceward.testing import call
from tests.support.apps import User, code, labels, states
from tests.support.programs import ROOT, onceward

FRIDAY, SATURDAY, SUNDAY = "2030-01-11", "2030-01-12", "2030-01-13"
AT_TEN = f"Friday {FRIDAY} at 10:00"


@pytest.fixture
async def salon():
    salon = Salon()
    async with TestServer(salon.application(), host="127.0.0.1") as server:
        written = (ROOT / "examples/booking/config.yml").read_text()
        salon.config = written.replace(":8001", f":{server.port}")
        yield salon


@pytest.fixture
async def user(salon, start, store):
    return User(await start(config_yml=salon.config))


def booked(salon):
    return [(each["service_id"], each["slot_id"]) for each in salon.bookings.values()]


async def proposal(user):
    slots = await user.invoke("book", {"date": FRIDAY, "service": "haircut"})
    return await user.select(slots, AT_TEN)


async def test_the_whole_flow_needs_no_model(salon, start):
    user = User(await start(config_yml=salon.config, model=None))
    assert (await user.invoke("book")).missing == ["/date"]
    services = await user.invoke("book", {"date": FRIDAY})
    assert labels(services) == ["Haircut", "Hair colouring", "Shave"]
    assert services.selection.options[0].facts == {"price": 30}
    asked = await user.select(await user.select(services, "Shave"), AT_TEN)
    assert asked.confirmation.preview == {"service": "Shave", "price": 15, "time": AT_TEN}
    assert (await user.confirm(asked)).data["customer"] == "u1"
    assert (await user.confirm(asked)).replayed
    assert len((await user.invoke("my_appointments")).data["bookings"]) == 1
    assert code(await User(user.runtime, "s2", "u2").invoke("cancel")) == "DEPENDENCY_EMPTY"
    assert states(await user.do("cancel")) == [("cancel", "succeeded")]
    assert booked(salon) == []


async def test_a_model_cannot_see_or_set_the_slot(salon, user, model):
    model.add(call("book", date=FRIDAY, service="hair", slot_id="2030-01-11T03:00"), "Booked.")
    services = await user.chat("Do my hair on Friday")
    assert labels(services) == ["Haircut", "Hair colouring"]
    assert list(model.requests[0].tools["book"]["properties"]) == ["date", "service"]
    assert "free_slots" not in model.requests[0].tools
    await user.chat("2")
    asked = await user.chat(AT_TEN.upper())
    assert len(model.requests) == 1
    assert (await user.confirm(asked)).message == "Booked."
    assert booked(salon) == [("colour", f"{FRIDAY}T10:00")]


async def test_a_corrected_date_keeps_the_service_and_drops_the_slot(salon, user, model):
    model.add(call("book", date=FRIDAY), call("book", date=SATURDAY), "Booked.")
    await user.chat("Friday")
    await user.chat("Shave")
    friday = await user.chat("1")
    slots = await user.chat("Saturday, rather")
    assert labels(slots)[0] == f"Saturday {SATURDAY} at 10:00"
    assert code(await user.confirm(friday)) == "CONFIRMATION_STALE"
    await user.confirm(await user.chat("3"))
    assert booked(salon) == [("shave", f"{SATURDAY}T15:00")]


async def test_a_day_with_no_slots_says_so(user):
    result = await user.invoke("book", {"date": SUNDAY, "service": "Shave"})
    assert "nothing to choose from" in result.error.message


async def test_a_selection_expires_and_takes_its_confirmation_with_it(salon, user, clock):
    services = await user.invoke("book", {"date": FRIDAY})
    clock.advance(minutes=4)
    asked = await user.select(await user.select(services, "Shave"), AT_TEN)
    assert asked.confirmation.expires_at == services.selection.expires_at
    clock.advance(minutes=1)
    assert code(await user.confirm(asked)) == "CONFIRMATION_STALE"
    services = await user.invoke("book", {"date": FRIDAY})
    clock.advance(minutes=5)
    assert code(await user.select(services, "Shave")) == "INPUT_SELECTION_STALE"


async def test_fault_19_a_wrong_option_changes_nothing_and_cancel_forgets(user):
    services = await user.invoke("book", {"date": FRIDAY})
    assert code(await user.select(services, "shvae")) == "INPUT_SELECTION_INVALID"
    slots = await user.select(services, "Shave")
    await user.cancel()
    assert code(await user.select(slots, AT_TEN)) == "INPUT_SELECTION_STALE"
    assert "Shave" in labels(await user.invoke("book", {"date": FRIDAY}))


async def test_a_changed_context_or_config_makes_a_question_stale(salon, user, start):
    services = await user.invoke("book", {"date": FRIDAY}, context={"branch": 1})
    moved = await user.select(services, "Shave", context={"branch": 2})
    assert code(moved) == "INPUT_SELECTION_STALE"
    asked = await proposal(user)
    changed = salon.config.replace("method: POST", "method: PUT")
    assert code(await User(await start(config_yml=changed)).confirm(asked)) == "CONFIRMATION_STALE"
    reworded = salon.config.replace("Keep your answers short", "Be chatty")
    assert (await User(await start(config_yml=reworded)).confirm(asked)).status == "completed"


@pytest.mark.heavy
async def test_a_slot_taken_meanwhile_is_chosen_again(salon, user):
    rival = User(user.runtime, "s2", "u2")
    asked = await proposal(user)
    await rival.confirm(await proposal(rival))
    again = await user.confirm(asked)
    assert states(again) == [("book", "failed")]
    assert [label[-5:] for label in labels(again)] == ["11:30", "15:00"]
    await user.confirm(await user.select(again, labels(again)[0]))
    assert booked(salon) == [("cut", f"{FRIDAY}T10:00"), ("cut", f"{FRIDAY}T11:30")]


@pytest.mark.heavy
async def test_by_hand_in_the_terminal_with_no_model(salon):
    Path("config.yml").write_text(salon.config)
    typed = f"book\nnext week\n{FRIDAY}\n1\n2\ny\nshow my appointments\n"
    done = await asyncio.to_thread(onceward, "chat", typed=typed)
    assert "No language model is in use" in done.stdout
    assert "  2. Hair colouring (price: 80)\n" in done.stdout
    assert f"- summary: Haircut, {FRIDAY} at 11:30\n" in done.stdout
    assert (done.returncode, done.stderr) == (0, "")
