//! What a runner needs from the server that it runs in.

use std::io;
use std::time::Instant;

use api::{Object, Seconds, Usage};
use journal::State;
use journal::message::ToolOutput;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Room, Settings};

/// What a runner needs beyond what every conversation does.
pub trait Host: conversation::Host {
    /// `None` when this node has no runner of that name.
    fn runner(&self, name: &str) -> Option<&Settings>;

    fn room(&self) -> &Room;

    /// Begins to serve the run's model, unless it has its own sign-in, and the tools that its setup routes.
    fn open_gateway(&self, state: &State, events: Events) -> impl Future<Output = io::Result<Gateway>> + Send;

    /// The answer that a call's `args` give, or what to tell the model.
    fn check_answer(&self, schema: String, args: Object) -> impl Future<Output = Result<Value, String>> + Send;
}

/// A port on this machine's loopback, which answers one start of one run's program.
pub struct Gateway {
    pub port: u16,
    pub token: String,
    pub model: Option<ServedModel>,
    /// Dropping it closes the port, and cancels the calls in flight.
    pub guard: DropGuard,
}

pub struct ServedModel {
    /// The id that its provider knows it by.
    pub name: String,
    pub protocol: &'static str,
}

pub type Events = mpsc::UnboundedSender<Event>;

/// What the gateway brings to the run's driver, which alone writes the journal.
pub enum Event {
    Wanted(Wanted),
    Ended(Bill),
    /// A model call was not passed on.
    Refused {
        reason: String,
        is_aside: bool,
    },
    /// The program has called one of the server's tools.
    Called {
        name: String,
        args: Object,
        answer: oneshot::Sender<ToolOutput>,
    },
}

/// A model call that waits for its pass. It is refused if none is sent.
pub struct Wanted {
    pub pass: oneshot::Sender<Pass>,
    pub is_aside: bool,
    /// An estimate.
    pub input_tokens: u64,
}

/// Leave to make one model call. Dropping it sends the bill, so no way of ending a call leaves it uncounted.
pub struct Pass {
    pub bill: Bill,
    pub cancel: CancellationToken,
    events: Events,
    given_at: Instant,
}

#[derive(Default)]
pub struct Bill {
    pub usage: Usage,
    pub is_aside: bool,
    /// The answer stopped at the output limit.
    pub is_cut: bool,
    pub failure: Option<String>,
    /// The provider has refused the key, so no other attempt can help.
    pub is_hopeless: bool,
    /// What it was admitted for.
    pub(crate) expected: u64,
    pub(crate) took: Seconds,
}

impl Pass {
    pub(crate) fn new(events: Events, expected: u64, cancel: CancellationToken) -> Self {
        Self { bill: Bill { expected, ..Bill::default() }, cancel, events, given_at: Instant::now() }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.bill.took = Seconds(self.given_at.elapsed());
        // It fails only when the run is no longer driven here.
        self.events.send(Event::Ended(std::mem::take(&mut self.bill))).ok();
    }
}
