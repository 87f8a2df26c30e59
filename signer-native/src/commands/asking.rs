//! Puts the question of an ask rule to the person at the terminal.

use tokio::{
    sync::{mpsc, oneshot},
    task::spawn_blocking,
};
use toolstamp_verifier::project::Asked;

use crate::terminal;

/// Where to send questions, if a person is there to answer.
pub(super) fn at_the_terminal() -> Option<mpsc::Sender<(Asked, oneshot::Sender<bool>)>> {
    let (ask, mut questions) =
        terminal::can_ask().then(|| mpsc::channel::<(Asked, oneshot::Sender<bool>)>(1))?;
    spawn_blocking(move || {
        while let Some((question, reply)) = questions.blocking_recv() {
            if let Ok(answer) =
                terminal::confirm(&format!("{}\nAllow this one call?", question.text))
            {
                // The call may have been cancelled meanwhile.
                let _ = reply.send(answer);
            }
        }
    });
    Some(ask)
}
