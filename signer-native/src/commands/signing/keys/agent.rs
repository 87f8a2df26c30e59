//! The two requests of the ssh-agent protocol that signing needs. An agent's Ed25519 signature is
//! the plain one over the bytes it is sent, so a document does not show how it was signed.

use std::{
    env,
    io::{Read, Write},
    os::unix::net::UnixStream,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result, ensure};
use toolstamp_verifier::PublicKey;

const REQUEST_IDENTITIES: u8 = 11;
const IDENTITIES_ANSWER: u8 = 12;
const SIGN_REQUEST: u8 = 13;
const SIGN_RESPONSE: u8 = 14;
/// OpenSSH's agent hangs up on a longer message.
const MAX_MESSAGE: usize = 256 << 10;

/// A connection to the agent that `SSH_AUTH_SOCK` names.
pub(super) struct Agent(Mutex<UnixStream>);

impl Agent {
    /// Connects, and makes sure that the agent has the key.
    pub(super) fn holding(key: &PublicKey) -> Result<Self> {
        let socket = env::var_os("SSH_AUTH_SOCK").context(
            "SSH_AUTH_SOCK is not set; start an agent, or pass the private key's file instead",
        )?;
        let stream = UnixStream::connect(socket).context("cannot reach the agent")?;
        let agent = Self(Mutex::new(stream));
        let identities = agent.exchange(&[REQUEST_IDENTITIES], IDENTITIES_ANSWER)?;
        let wanted = string(&blob(key.as_bytes()));
        ensure!(
            identities.windows(wanted.len()).any(|listed| listed == wanted),
            "the agent does not have it; add it with `ssh-add`, or pass the private key's file instead"
        );
        Ok(agent)
    }

    pub(super) fn sign(&self, key: &PublicKey, message: &[u8]) -> Result<[u8; 64]> {
        let no_flags = vec![0; 4];
        let request =
            [vec![SIGN_REQUEST], string(&blob(key.as_bytes())), string(message), no_flags];
        let answer = self.exchange(&request.concat(), SIGN_RESPONSE)?;
        let signature = answer.last_chunk().filter(|last| answer == string(&blob(last)));
        signature.copied().context("ssh-agent did not answer with an Ed25519 signature")
    }

    fn exchange(&self, request: &[u8], expected: u8) -> Result<Vec<u8>> {
        ensure!(
            request.len() <= MAX_MESSAGE,
            "ssh-agent signs at most 256 KiB; pass the private key's file instead"
        );
        let mut stream = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut length = [0; 4];
        stream
            .write_all(&string(request))
            .and_then(|()| stream.read_exact(&mut length))
            .ok()
            .context("ssh-agent hung up")?;
        let length = u32::from_be_bytes(length) as usize;
        ensure!(length <= MAX_MESSAGE, "SSH_AUTH_SOCK does not lead to an ssh-agent");
        let mut answer = vec![0; length];
        stream.read_exact(&mut answer).context("ssh-agent hung up")?;
        let body = answer.strip_prefix(&[expected]);
        body.map(<[u8]>::to_vec).context("ssh-agent refused; unlock it, or confirm the key's use")
    }
}

/// A key or a signature as SSH writes it.
fn blob<const N: usize>(raw: &[u8; N]) -> Vec<u8> {
    [string(b"ssh-ed25519"), string(raw)].concat()
}

fn string(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}
