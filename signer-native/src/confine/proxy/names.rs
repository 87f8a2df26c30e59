//! Answers a tool's name queries with stand-in addresses. No query leaves the namespace.
//!
//! The real address is looked up when the tool connects to the stand-in, and is judged then.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr},
    sync::{Arc, Mutex},
};

use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE, rdata::RData};
use tokio::net::UdpSocket;
use toolstamp_verifier::documents::scope::Destination;

use super::dialer::Dialer;
use crate::store::lock;

/// The tool's own address, which the stand-ins follow. A reserved range will not do, since tools
/// that fetch URLs refuse those themselves. This one counts as public, yet serves nothing there.
pub(super) const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(11, 254, 0, 1);

/// Bounds the memory of a tool that makes up names under a wildcard.
const MAX_NAMES: usize = 65_000;

/// A stand-in is never given to another name, so any life would do.
const LIFE_SECONDS: u32 = 60;

#[derive(Default)]
pub(super) struct StandIns(Mutex<Table>);

#[derive(Default)]
struct Table {
    addresses: HashMap<String, Ipv4Addr>,
    names: HashMap<IpAddr, String>,
}

impl StandIns {
    /// The name that a stand-in is for. Any other destination means itself.
    pub(super) fn meant_by(&self, dialled: Destination) -> Destination {
        let table = lock(&self.0);
        let name = dialled.address().and_then(|address| table.names.get(&address));
        name.and_then(|name| dialled.on_host(name)).unwrap_or(dialled)
    }

    fn address_of(&self, name: String) -> Option<Ipv4Addr> {
        let mut table = lock(&self.0);
        let known = table.addresses.get(&name).copied();
        if known.is_some() || table.names.len() == MAX_NAMES {
            return known;
        }
        let address = Ipv4Addr::from_bits(OWN_ADDRESS.to_bits() + 1 + table.names.len() as u32);
        table.names.insert(address.into(), name.clone());
        table.addresses.insert(name, address);
        Some(address)
    }
}

pub(super) async fn serve(socket: UdpSocket, outside: Arc<Dialer>, stand_ins: Arc<StandIns>) {
    let mut buffer = [0; 512];
    while let Ok((length, tool)) = socket.recv_from(&mut buffer).await {
        if let Some(reply) = buffer.get(..length).and_then(|q| answer(q, &outside, &stand_ins)) {
            let _ = socket.send_to(&reply, tool).await;
        }
    }
}

fn answer(query: &[u8], outside: &Dialer, stand_ins: &StandIns) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok()?;
    let question = query.questions.first()?;
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    reply.questions.push(question.clone());
    // To every other kind of question, an empty answer sends the tool on to IPv4.
    if question.qtype == QTYPE::TYPE(TYPE::A) {
        let name = Destination::new(None, &question.qname.to_string(), 0);
        let name = name.filter(|name| outside.admit_name(name));
        match name.and_then(|name| stand_ins.address_of(name.host())) {
            Some(address) => reply.answers.push(ResourceRecord::new(
                question.qname.clone(),
                CLASS::IN,
                LIFE_SECONDS,
                RData::A(address.into()),
            )),
            None => *reply.rcode_mut() = RCODE::NameError,
        }
    }
    reply.build_bytes_vec_compressed().ok()
}
