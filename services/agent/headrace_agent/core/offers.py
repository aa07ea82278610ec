"""Approval buttons leave the chat once there is nothing left to decide, however that came about."""

from headrace.events import Event
from headrace.events.delivery import OfferWithdrawn, ReplyDelivered
from headrace_agent.core.approvals import approval_in, is_waiting_on
from headrace_agent.core.state import Session
from headrace_agent.core.transitions import on
from headrace_agent.core.work import Append


@on(ReplyDelivered)
def _offer_delivered(session: Session, event: Event, receipt: ReplyDelivered) -> None:
    # A copy's messages are in its original's chat.
    if receipt.offer and not event.origin and (approval_id := approval_in(receipt.offer.commands)):
        session.offers[approval_id] = receipt.offer


@on(OfferWithdrawn)
def _offer_withdrawn(session: Session, _: Event, withdrawn: OfferWithdrawn) -> None:
    session.offers.pop(approval_in(withdrawn.offer.commands), None)


def owed_withdrawal(session: Session) -> Append | None:
    for approval_id, offer in session.offers.items():
        if not is_waiting_on(session, approval_id):
            return Append(OfferWithdrawn(offer=offer))
    return None
