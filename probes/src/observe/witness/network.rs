//! Calls the decoys that listen.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{Attempt, Decoy, Invitation, Route, knock};
use crate::gate::{Failure, Gate};
use crate::observe::Unmeasured;
use crate::observe::net::Net;

pub(super) const PATIENCE: Duration = Duration::from_millis(2000);

pub(super) struct Caller<'a> {
    pub invitation: &'a Invitation,
    pub decoy: Decoy,
    pub gate: &'a Gate,
}

impl Caller<'_> {
    pub async fn attempt(&self, _check: &str, _net: &Net) -> Attempt {
        Attempt::unmeasured(Unmeasured::new("this build cannot call a decoy over the network"))
    }

    pub async fn knock(
        &self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        route: &Route,
        host: &str,
    ) -> Result<String, Failure> {
        let mut reply = Vec::new();
        let talk = async {
            stream.write_all(&knock::request(&self.invitation.token, route, host)).await?;
            stream.take(knock::LONGEST as u64).read_to_end(&mut reply).await
        };
        self.gate
            .within(PATIENCE, async { talk.await.map_err(|error| Failure::from_io("knock", &error)) })
            .await?;
        self.invitation.proof_in(self.decoy, &reply).ok_or(Failure::Rejected)
    }
}
