//! Sets up the tool's network namespace, in which the loopback device is the only one.

use std::io;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, recv, send};

use super::names::OWN_ADDRESS;

/// The index of the loopback device in every namespace.
const LOOPBACK: u32 = 1;

/// After this, a connection to any IPv4 address arrives at a socket of this namespace.
pub(super) fn make_every_address_local() -> io::Result<()> {
    let (family, device) = (libc::AF_INET as u8, LOOPBACK.to_ne_bytes());
    // A resolver asks for no IPv4 address on a machine that has only 127.0.0.1.
    // `ifaddrmsg`: the family, the prefix length, no flags or scope, and the device.
    let own = OWN_ADDRESS.octets();
    request(libc::RTM_NEWADDR, &[[family, 32, 0, 0], device, attribute(libc::IFA_LOCAL), own])?;
    // `rtmsg`: the family and an empty prefix, the kind of route, and no flags.
    let kind = [libc::RT_TABLE_LOCAL, libc::RTPROT_BOOT, libc::RT_SCOPE_HOST, libc::RTN_LOCAL];
    let route = [[family, 0, 0, 0], kind, [0; 4], attribute(libc::RTA_OIF), device];
    request(libc::RTM_NEWROUTE, &route)
}

/// The head of an attribute whose value is one word.
fn attribute(kind: u16) -> [u8; 4] {
    word(8, kind)
}

fn word(first: u16, second: u16) -> [u8; 4] {
    let ([a, b], [c, d]) = (first.to_ne_bytes(), second.to_ne_bytes());
    [a, b, c, d]
}

fn request(kind: u16, body: &[[u8; 4]]) -> io::Result<()> {
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE) as u16;
    let length = (16 + size_of_val(body) as u32).to_ne_bytes();
    let message = [&[length, word(kind, flags), [0; 4], [0; 4]], body].concat();
    let (family, datagrams) = (AddressFamily::NETLINK, SocketType::RAW);
    let socket = rustix::net::socket_with(family, datagrams, SocketFlags::CLOEXEC, None)?;
    send(&socket, message.as_flattened(), SendFlags::empty())?;

    // A head of four words, then zero or a negated error number.
    let mut answer = [[0; 4]; 5];
    recv(&socket, answer.as_flattened_mut(), RecvFlags::empty())?;
    let [.., status] = answer;
    match i32::from_ne_bytes(status) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(error.saturating_neg())),
    }
}
