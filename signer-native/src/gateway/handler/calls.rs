//! From a client's request to a call, and on to its answer or its next question.

use std::sync::Arc;

use rmcp::{ErrorData, RoleServer, model::InputRequiredResult, service::RequestContext};
use toolstamp_verifier::project::Request;

use super::{Handler, internal};
use crate::{
    dispatch::{Answer, Forms},
    gateway::{
        flight::{Flight, Stop},
        identity::{Identity, vouched},
        seat::{Parked, Seat},
    },
    store::tokens::random_hex,
};

const STALE: &str = "the requestState is unknown, used, expired or for another call; make the call again without it";

/// How a request ends.
pub(super) enum Reply {
    Done(Box<Answer>),
    Asks(InputRequiredResult),
}

impl Handler {
    /// The caller's seat, and a call that lacks only its tool and arguments.
    pub(super) fn begin(
        &self,
        request: &RequestContext<RoleServer>,
    ) -> Result<(Arc<Seat>, Request), ErrorData> {
        let context = self.identity.context(request, self.connection.as_deref())?;
        let (agent, wait_ms) = (self.identity.agent.clone(), self.gateway.wait_ms);
        let caller = Identity { agent: agent.clone(), person: context.principal.clone() };
        let seat = self.gateway.seat(&self.roster, caller).map_err(internal)?;
        Ok((seat, Request { agent, context, wait_ms, ..Request::default() }))
    }

    /// Answers count only with the state of the question that they answer.
    pub(super) async fn pursue(
        &self,
        seat: &Seat,
        call: Request,
        (state, answers): (Option<String>, Option<Forms>),
        request: &RequestContext<RoleServer>,
    ) -> Result<Reply, ErrorData> {
        let (mut flight, open) = match state {
            None => (self.launch(seat, call.clone(), request)?, None),
            Some(state) => {
                let parked = seat.resume(&state, &call);
                let parked = parked.ok_or_else(|| ErrorData::invalid_params(STALE, None))?;
                (parked.flight, parked.question.answer(&answers.unwrap_or_default()))
            }
        };
        let stop = match open {
            Some(question) => Stop::Asks(question),
            None => flight.follow(request).await?,
        };
        match stop {
            Stop::Done(answer) => {
                if let Answer::Upstream(_, _, Ok(result)) = &*answer {
                    seat.note_links(&call.tool, result);
                }
                Ok(Reply::Done(answer))
            }
            Stop::Asks(question) => {
                let state = random_hex::<32>().map_err(internal)?;
                let result = question.as_result(&state)?;
                seat.park(state, Parked { call, flight, question });
                Ok(Reply::Asks(result))
            }
        }
    }

    fn launch(
        &self,
        seat: &Seat,
        call: Request,
        request: &RequestContext<RoleServer>,
    ) -> Result<Flight, ErrorData> {
        let (calls, halt) = (self.gateway.calls.clone(), &self.gateway.halt);
        let running = calls.try_read_owned().ok().filter(|_| !halt.is_cancelled());
        let running = running.ok_or_else(|| {
            ErrorData::internal_error("the gateway is stopping, and the call was not made", None)
        })?;
        let held = (running, seat.admit().map_err(internal)?);
        for text in vouched(request)? {
            let conversation = call.context.conversation.as_deref();
            let taken = seat.dispatcher.gate().keeper().vouch(&call.agent, conversation, text);
            taken.map_err(|cause| ErrorData::invalid_params(cause, None))?;
        }
        Ok(Flight::start(seat.dispatcher.clone(), call, request, halt.child_token(), held))
    }
}
