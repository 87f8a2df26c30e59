//! The addresses that lead to this machine or its own networks, and not to the internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub(super) fn contains(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => matches!(
            ip.octets(),
            [0 | 10 | 127, ..]
                | [100, 64..=127, ..] // shared by a provider's customers
                | [168, 63, 129, 16] // a virtual machine's host on Azure
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 0, 0, _]
                | [192, 168, ..]
                | [198, 18 | 19, ..]
                | [224..=255, ..]
        ),
        // Only 2000::/3 is given out for the internet. The well-known NAT64 prefix leads there too.
        IpAddr::V6(ip) => {
            !matches!(ip.segments(), [0x2000..=0x3fff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, _, _])
        }
    }
}

/// Where the kernel takes a connection to this address.
pub(super) fn reached_by(ip: IpAddr) -> IpAddr {
    match ip.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        other => other,
    }
}

/// The IPv4 address to which a NAT64 or 6to4 gateway would pass the connection on.
pub(super) fn carried_by(ip: IpAddr) -> Option<IpAddr> {
    let IpAddr::V6(ip) = ip else { return None };
    match ip.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
        }
        _ => None,
    }
}
