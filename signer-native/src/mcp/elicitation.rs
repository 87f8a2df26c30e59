//! Takes the questions of a server that sends them as requests of its own.

use std::sync::Arc;

use rmcp::{
    ClientHandler, ErrorData, RoleClient,
    model::{
        ClientCapabilities, ElicitRequestParams, ElicitResult, ElicitationCapability,
        FormElicitationCapability, InitializeRequestParams, ProtocolVersion,
    },
    service::RequestContext,
};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{implementation, incoming::Notices};
use crate::store::lock;

/// What a server is told when nobody answers.
pub(crate) fn unanswered() -> Value {
    json!({"action": "cancel"})
}

/// The client that a server sees. It never offers the model or the client's roots.
pub(super) struct Client {
    pub(super) notices: Arc<Notices>,
    pub(super) elicits: bool,
}

impl ClientHandler for Client {
    fn get_info(&self) -> InitializeRequestParams {
        let mut capabilities = ClientCapabilities::default();
        capabilities.elicitation = (self.elicits)
            .then(|| ElicitationCapability::new().with_form(FormElicitationCapability::new()));
        InitializeRequestParams::new(capabilities, implementation())
            .with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    /// Such a request does not say which call it is for, so it goes to the latest. All the calls
    /// of one session are one person's.
    async fn create_elicitation(
        &self,
        form: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let listener = lock(&self.notices.askable).iter().rfind(|call| !call.is_closed()).cloned();
        let asked = async {
            let (reply, answer) = oneshot::channel();
            listener?.try_send((json!(form), reply)).ok()?;
            context.ct.run_until_cancelled(answer).await?.ok()
        };
        serde_json::from_value(asked.await.unwrap_or_else(unanswered))
            .map_err(|_| ErrorData::internal_error("the client's answer is malformed", None))
    }
}
