//! Reading a run's conversation back.

use api::operations::GetTranscript;
use api::{Code, LivePage, Result, RunId, RunPaging, TranscriptItem};

use crate::feed::Cursor;
use crate::service::paging::{Limit, cursor};
use crate::service::{App, Caller, Handle};
use crate::store::Selection;

/// A page ends early once its text is this long.
const MAX_PAGE_BYTES: usize = 16 << 20;

impl Handle<GetTranscript> for App {
    async fn handle(&self, caller: &Caller, paging: RunPaging) -> Result<LivePage<TranscriptItem>> {
        let mut limit = Limit::new(paging.limit)?;
        let from = cursor(paging.cursor.as_deref())?.unwrap_or(Cursor::START);
        let run = self.find_run(caller, &paging.run).await?.run.head.id;
        self.require_transcript(run).await?;

        let now = self.store.latest_position().await?;
        let (mut items, mut bytes, mut read) = (Vec::new(), 0, from.passed());
        while items.len() < limit.to_fetch() as usize {
            let entries = self.store.entries(&Selection::Run(run), read).await?;
            let Some(last) = entries.last().filter(|_| read < now) else { break };
            read = last.position;
            for entry in entries.iter().filter(|entry| entry.position <= now) {
                let found = entry.records.iter().filter_map(|record| record.transcript_item()).enumerate();
                let found = found.map(|(index, item)| (Cursor::at(entry.position, index), item));
                items.extend(found.filter(|(at, _)| *at > from).inspect(|(_, item)| bytes += item.text.len()));
            }
            if bytes > MAX_PAGE_BYTES {
                limit = limit.at_most(items.len());
            }
        }
        Ok(LivePage {
            next_cursor: limit.cut(&mut items, |(at, _)| *at),
            items: items.into_iter().map(|(_, item)| item).collect(),
            event_cursor: Cursor::after(now).to_string(),
        })
    }
}

impl App {
    async fn require_transcript(&self, run: RunId) -> Result<()> {
        match self.store.setup(run).await?.definition.output_transcript {
            true => Ok(()),
            false => {
                Err(Code::Forbidden.because("its agent has `output_transcript: false`; only its result is served"))
            }
        }
    }
}
