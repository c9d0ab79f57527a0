//! What a batch reports, and how the rest of the node hears of it.

use std::time::Instant;

use api::RunId;
use journal::{LetterId, State};
use serde::Deserialize;
use uuid::Uuid;

use super::outbox::Pending;
use super::write::{PendingEntry, Receipt, Refusal};
use super::{Entry, Epoch, Position, ScopeId};

/// The rest of the node, as the writer sees it. It is called between batches, and must not block.
pub trait Observer: Send {
    /// How many more runs the node can drive. `None` while it takes none at all.
    fn room(&self) -> Option<i64>;

    /// The topics whose deltas the node wants from other nodes.
    fn watching(&self) -> Vec<Uuid>;

    /// It is called before the batch's senders get their receipts.
    fn committed(&self, news: News);
}

/// What a batch did.
pub struct News {
    /// The lease runs from this moment. `None` when the batch was committed earlier, and its answer was lost.
    pub renewed_at: Option<Instant>,
    /// The lease had run out, and every run that the node held has been taken from it.
    pub reaped: bool,
    pub released: Vec<(RunId, Epoch)>,
    pub claims: Vec<Claim>,
    pub mail: Vec<(RunId, LetterId)>,
    /// Positions up to here were taken by earlier batches, of any node.
    pub before: Position,
    /// Positions after `before` and up to here are this batch's.
    pub after: Position,
    /// In the order of their positions.
    pub entries: Vec<Entry>,
    pub others: Option<Others>,
    pub peers_watch: Vec<Uuid>,
}

/// The entries that other nodes stored after `since`, and before a batch.
#[derive(Deserialize)]
pub struct Others {
    pub since: Position,
    pub subjects: Vec<(Option<RunId>, ScopeId)>,
}

#[derive(Deserialize)]
pub struct Claim {
    pub run: RunId,
    pub epoch: Epoch,
    /// When false, the run may only be ended or parked again.
    pub may_work: bool,
    /// Present when the run was claimed as it was stored, so that its journal need not be read.
    #[serde(skip)]
    pub state: Option<Box<State>>,
}

/// What `commit_batch` returns.
#[derive(Deserialize)]
pub(super) struct BatchResult {
    pub receipts: Vec<Receipt>,
    pub before: Position,
    pub after: Position,
    pub reaped: bool,
    pub has_peers: bool,
    pub peers_watch: Vec<Uuid>,
    pub backlog: Option<bool>,
    pub others: Option<Others>,
    #[serde(default)]
    pub claims: Vec<Claim>,
    #[serde(default)]
    pub mail: Vec<(RunId, LetterId)>,
    #[serde(default)]
    pub look_again: bool,
    #[serde(default)]
    pub replayed: bool,
}

/// Tells the node what a batch did, and then each write's sender.
pub(super) fn announce(report: BatchResult, sent_at: Instant, batch: Vec<Pending>, observer: &impl Observer) {
    let BatchResult { receipts, before, after, others, reaped, peers_watch, claims, mail, replayed, .. } = report;
    let (renewed_at, released, entries) = ((!replayed).then_some(sent_at), Vec::new(), Vec::new());
    let mut news = News { renewed_at, reaped, released, claims, mail, before, after, entries, others, peers_watch };
    let mut replies = Vec::with_capacity(batch.len());
    for (Pending { write, reply }, receipt) in batch.into_iter().zip(receipts) {
        if receipt.refused != Some(Refusal::Mail) {
            news.released.extend(write.releases());
        }
        let bytes = write.blobs.0.iter().map(Vec::len).sum::<usize>() / write.entries.len().max(1);
        for (PendingEntry { mut head, mut records, if_claimed }, placed) in
            write.entries.into_iter().zip(&receipt.placed)
        {
            placed.name(&mut head);
            if let (Some(epoch), Some((started, mut state))) = (placed.epoch, if_claimed) {
                records.push(started);
                state.head = head.clone();
                news.claims.push(Claim { run: head.id, epoch, may_work: true, state: Some(state) });
            }
            news.entries.push(Entry { position: placed.position, head, records, bytes });
        }
        replies.extend(reply.map(|reply| (reply, receipt)));
    }
    // The owners' writes were applied first, wherever they stood in the batch.
    news.entries.sort_unstable_by_key(|entry| entry.position);
    observer.committed(news);
    for (reply, receipt) in replies {
        let _ = reply.send(Ok(receipt));
    }
}
