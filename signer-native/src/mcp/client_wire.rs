//! The stdio transport to the gateway's client.
//!
//! `rmcp`'s own would parse a call's arguments first: it keeps the last of two equal keys, and drops
//! a message that it cannot read. Here they reach the verifier as the text that was sent.

use std::{collections::BTreeMap, io};

use rmcp::{
    ErrorData, RoleServer,
    model::{
        CallToolRequest, ClientJsonRpcMessage, ClientRequest, RequestId, ServerJsonRpcMessage,
    },
    transport::Transport,
};
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use tokio::io::AsyncRead;

use super::{
    lines::{Reader, TooLong, Writer},
    stdio,
};

/// A call's arguments as they were sent. It travels in the request's extensions.
#[derive(Clone)]
pub(crate) struct RawArguments(pub(crate) String);

pub(crate) struct ClientWire {
    reader: Reader<Box<dyn AsyncRead + Send + Unpin>>,
    writer: Writer,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    id: Option<RequestId>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

impl RawArguments {
    /// Those of a message that came by another transport, if it is a call.
    pub(crate) fn of(message: &[u8]) -> Option<Self> {
        let Read::Message(message) = read(message) else { return None };
        let ClientJsonRpcMessage::Request(sent) = *message else { return None };
        let ClientRequest::CallToolRequest(mut call) = sent.request else { return None };
        call.extensions.remove::<Self>()
    }
}

impl ClientWire {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { reader: Reader::new(stdio::input()?), writer: Writer::new(stdio::output()?) })
    }

    pub(crate) fn on_socket(socket: std::os::unix::net::UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let (input, output) = tokio::net::UnixStream::from_std(socket)?.into_split();
        Ok(Self { reader: Reader::new(Box::new(input)), writer: Writer::new(output) })
    }
}

impl Transport<RoleServer> for ClientWire {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(self.writer.send(&message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            match self.reader.next().await?.map_or_else(too_long, |line| read(&line)) {
                Read::Message(message) => return Some(*message),
                Read::Refused(error, id) => {
                    self.writer.send(&ServerJsonRpcMessage::error(error, id)).ok()?;
                }
                Read::Dropped => {}
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.writer.close().await
    }
}

enum Read {
    Message(Box<ClientJsonRpcMessage>),
    Refused(ErrorData, Option<RequestId>),
    /// A faulty notice or answer takes no reply.
    Dropped,
}

fn read(line: &[u8]) -> Read {
    if line.trim_ascii_start().starts_with(b"[") {
        return invalid("batches are not supported; send one message to a line", None);
    }
    let parsed = || serde_json::from_slice(line).ok().map(Read::Message);
    match serde_json::from_slice::<Envelope>(line) {
        Err(error) => Read::Refused(ErrorData::parse_error(error.to_string(), None), None),
        Ok(Envelope { id: Some(id), method: Some(method), params }) if method == "tools/call" => {
            match call(params.map_or("{}", RawValue::get)) {
                Ok(call) => Read::Message(ClientJsonRpcMessage::request(call, id).into()),
                Err(error) => {
                    Read::Refused(ErrorData::invalid_params(error.to_string(), None), Some(id))
                }
            }
        }
        Ok(Envelope { id: id @ Some(_), method: Some(_), .. }) => {
            parsed().unwrap_or_else(|| invalid("not an MCP request", id))
        }
        Ok(_) => parsed().unwrap_or(Read::Dropped),
    }
}

fn call(params: &str) -> serde_json::Result<ClientRequest> {
    let mut params: BTreeMap<String, &RawValue> = serde_json::from_str(params)?;
    let arguments = params.remove("arguments").map(RawValue::get).filter(|text| *text != "null");
    let params = serde_json::to_value(params)?;
    let mut call = CallToolRequest::deserialize(json!({"method": "tools/call", "params": params}))?;
    call.extensions.insert(RawArguments(arguments.unwrap_or("{}").into()));
    Ok(ClientRequest::CallToolRequest(call))
}

fn too_long(_: TooLong) -> Read {
    invalid("the message is over the limit of 32 MiB", None)
}

fn invalid(message: &'static str, id: Option<RequestId>) -> Read {
    Read::Refused(ErrorData::invalid_request(message, None), id)
}
