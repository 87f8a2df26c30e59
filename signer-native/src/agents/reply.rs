//! How each client wants a hook to answer.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Client;

/// The answer to an event.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// The event was taken in, and stops nothing.
    Noted,
    /// The same, with something that went wrong.
    Warning(String),
    /// The prompt must not reach the model.
    Block(String),
    Deny(String),
    /// The client goes on, with this input if there is one. With a question, it must ask first.
    Proceed {
        input: Option<Map<String, Value>>,
        question: Option<String>,
    },
}

impl Reply {
    /// `None` leaves the call as it is, with the client's own prompts.
    pub(crate) fn spell(self, client: Client, skips_prompts: bool) -> Option<Value> {
        let (decision, reason, input) = match self {
            Self::Noted | Self::Warning(_) => return None,
            Self::Block(reason) => return Some(json!({"decision": "block", "reason": reason})),
            Self::Deny(reason) => (Some("deny"), Some(reason), None),
            Self::Proceed { input, question: Some(text) } => (Some("ask"), Some(text), input),
            Self::Proceed { input, question: None } => {
                let allows = match client {
                    Client::Claude => skips_prompts,
                    // It takes new input only with this, and still applies its own approvals.
                    Client::Codex => input.is_some(),
                    Client::Gemini => false,
                };
                (allows.then_some("allow"), None, input)
            }
        };
        if decision.is_none() && input.is_none() {
            return None;
        }
        Some(match client {
            Client::Gemini if decision.is_some() => json!({"decision": decision, "reason": reason}),
            Client::Gemini => {
                json!({"hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": input}})
            }
            Client::Claude | Client::Codex => {
                let members = [
                    ("hookEventName", json!("PreToolUse")),
                    ("permissionDecision", json!(decision)),
                    ("permissionDecisionReason", json!(reason)),
                    ("updatedInput", json!(input)),
                ];
                let given = members.into_iter().filter(|(_, value)| !value.is_null());
                let output: Map<_, _> = given.map(|(name, value)| (name.into(), value)).collect();
                json!({"hookSpecificOutput": output})
            }
        })
    }
}
