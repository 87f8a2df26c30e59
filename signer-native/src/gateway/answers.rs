//! What came of a call, as a client is told it.

use rmcp::{
    ErrorData,
    model::{CallToolResult, ContentBlock},
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use toolstamp_verifier::{documents::record::Status, project::Refusal};

use crate::dispatch::{Answer, Ran};

/// Whatever went wrong is a tool result, because only that reaches the model.
pub(super) fn tool_result(answer: Answer) -> CallToolResult {
    let error = |text: String| CallToolResult::error(vec![ContentBlock::text(text)]);
    match answer {
        Answer::Refused(refusal) => error(refused(&refusal)),
        Answer::Upstream(_, _, result) => result.unwrap_or_else(error),
        Answer::Command(_, ran) if ran.outcome.status == Status::Ok => {
            let text = String::from_utf8_lossy(&ran.stdout);
            let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
            result.structured_content = ran.structured();
            result
        }
        Answer::Command(_, ran) => error(failure(&ran)),
    }
}

/// A prompt or a resource has no such result, so a failure is an error, with `data` in it.
pub(super) fn other_result<T: DeserializeOwned>(
    answer: Answer,
    data: Option<Value>,
) -> Result<T, ErrorData> {
    let result = match answer {
        Answer::Refused(refusal) => return Err(ErrorData::invalid_params(refused(&refusal), data)),
        Answer::Upstream(_, outcome, Err(cause)) if outcome.status == Status::Failed => {
            return Err(ErrorData::invalid_params(cause, data));
        }
        Answer::Upstream(_, _, Err(cause)) => return Err(ErrorData::internal_error(cause, data)),
        Answer::Upstream(_, _, Ok(result)) => result.structured_content,
        Answer::Command(..) => None,
    };
    serde_json::from_value(result.unwrap_or_default())
        .map_err(|_| ErrorData::internal_error("the server's answer is malformed", data))
}

fn refused(refusal: &Refusal) -> String {
    format!("{}: {}", refusal.decision.reason, refusal.decision.detail)
}

fn failure(ran: &Ran) -> String {
    let printed = [&ran.stdout, &ran.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    format!("{}\n{}", ran.problem.as_deref().unwrap_or_default(), printed.concat())
        .trim_end()
        .into()
}
