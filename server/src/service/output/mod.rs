//! What a supervising model reads of a run. This file does the reading; the others are pure, but for `children`.

mod children;
mod cursor;
mod excerpt;
mod layout;
mod log;
mod notes;
#[cfg(test)]
mod tests;

use api::operations::{GetOutput, ListIncidents};
use api::{
    Change, Code, Incident, Outcome, Output, OutputQuery, Page, Paging, Phase, Result, Run, RunHead, RunPaging, View,
};
use journal::{Record, Step};

use self::cursor::{Binding, Cursor, Place};
use self::excerpt::Excerpt;
pub(super) use self::layout::MIN_BUDGET;
use self::layout::{Budgets, Cut, Layout, Note};
use self::notes::Incidents;
pub(super) use self::notes::{Notified, mention};
use super::access::Access;
use super::paging::page_of;
use super::{Caller, Handle};
use crate::store::{Position, Selection, Store};

/// Composes text about runs within a budget of bytes.
#[derive(Clone)]
pub struct Outputs {
    pub(super) store: Store,
    pub(super) access: Access,
}

impl Handle<GetOutput> for Outputs {
    async fn handle(&self, caller: &Caller, query: OutputQuery) -> Result<Output> {
        let run = self.access.find_run(caller, &query.run).await?.run;
        let view = query.view.unwrap_or(View::Answer);
        self.output(&run, view, query.max_bytes, query.cursor.as_deref(), Notified::Reader).await
    }
}

impl Handle<ListIncidents> for Outputs {
    async fn handle(&self, caller: &Caller, RunPaging { run, limit, cursor }: RunPaging) -> Result<Page<Incident>> {
        let incidents = self.store.incidents(&self.access.find_run(caller, &run).await?.run.head).await?;
        // Numbered from the oldest, so that a new one moves no cursor.
        let numbered = incidents.into_iter().enumerate().rev().collect();
        let Page { items, next_cursor } =
            page_of(numbered, Paging { limit, cursor }, |(number, _)| number.to_string())?;
        Ok(Page { items: items.into_iter().map(|(_, incident)| incident).collect(), next_cursor })
    }
}

impl Outputs {
    /// One page of a view of the run, as it is now. It consumes nothing.
    pub(super) async fn output(
        &self,
        run: &Run,
        view: View,
        max_bytes: Option<u64>,
        cursor: Option<&str>,
        notified: Notified,
    ) -> Result<Output> {
        let budget = budgets(view).grant(max_bytes)?;
        if view == View::Raw {
            self.access.require_transcript(run.head.id).await?;
        }
        // The status and its position are read together. If the cursor were newer than the status shown, the next call
        // would answer "unchanged", and the reader would never see the end.
        let (status, mark) = self.store.latest_status(run.head.id).await?;
        let run = &Run { head: run.head.clone(), status };
        let (binding, status) = (&Binding::new(&run.head, view.as_str()), Cursor::Status { mark: mark.0, failures: 0 });

        let (later, change) = match given(cursor).map(|text| binding.read(text)) {
            None => (None, None),
            Some(Some(Cursor::Page { from, alarms })) => (Some((from, alarms)), None),
            Some(Some(earlier)) if earlier == status => {
                return Ok(layout::unchanged(&notes::state(&run.status), binding.write(status)));
            }
            Some(Some(Cursor::Status { mark: seen, .. })) if seen < mark.0 => {
                (None, Some(self.change_between(&run.head, Position(seen), mark).await?))
            }
            Some(_) => (None, Some(Change::Reset)),
        };
        let (from, incidents) = match later {
            Some((from, alarms)) => (from, Incidents::Earlier { alarms }),
            None => (start(run, view, mark), self.incidents_to_show(run, view).await?),
        };
        let excerpt = self.excerpt(run, view, from, budget).await?;
        let mut notes = notes::about(run, &incidents, notified);
        notes.extend(caption(run, view, from, &excerpt).map(Note::optional));
        notes.extend(notes::warnings(&run.status));
        let alarms = incidents.alarms();
        Ok(Layout { binding, budget, notes, excerpt, cut: Cut::Character, alarms, status, change }.compose())
    }

    async fn excerpt(&self, run: &Run, view: View, mut from: Place, budget: usize) -> Result<Excerpt> {
        let (head, mut excerpt) = (&run.head, Excerpt::new(budget));
        match view {
            View::Status => excerpt.push(from.part, &notes::status_line(run), from),
            View::Answer if from.part == i64::from(run.status.invocation) && run.status.phase != Phase::Terminal => {}
            View::Answer => {
                let ended = self.store.result(head, from.part.try_into().unwrap_or_default()).await?;
                excerpt.push(from.part, &ended.and_then(|ended| ended.result).unwrap_or_default(), from);
            }
            View::Log => {
                while !excerpt.is_full() {
                    let entries = self.store.entries_back_from(head.id, Position(from.part)).await?;
                    let Some((Position(oldest), _)) = entries.last() else { break };
                    entries.iter().for_each(|(at, records)| excerpt.push(at.0, &log::lines(head, records), from));
                    from = Place { part: oldest - 1, offset: 0 };
                }
            }
            View::Raw => {
                while !excerpt.is_full() {
                    let start = (Position(from.part), from.offset);
                    let slices = self.store.journal_bytes(head.id, start, excerpt.room()).await?;
                    let Some((Position(latest), _)) = slices.last() else { break };
                    for (Position(part), bytes) in &slices {
                        excerpt.push_rest(from.within(*part), bytes);
                    }
                    from = Place { part: latest + 1, offset: 0 };
                }
            }
        }
        Ok(excerpt)
    }

    async fn incidents_to_show(&self, run: &Run, view: View) -> Result<Incidents> {
        // The journal shows its past incidents itself.
        if view == View::Raw && run.status.incidents == 0 {
            return Ok(Incidents::Listed(Vec::new()));
        }
        match self.store.incidents(&run.head).await {
            // The raw view is how one finds out what is wrong with a journal, so it must not depend on it.
            Err(error) if error.code == Code::Internal => Ok(Incidents::Unreadable),
            incidents => incidents.map(Incidents::Listed),
        }
    }

    async fn change_between(&self, run: &RunHead, mut seen: Position, now: Position) -> Result<Change> {
        while seen < now {
            let entries = self.store.entries(&Selection::Run(run.id), seen).await?;
            if entries.iter().filter(|entry| entry.position <= now).flat_map(|entry| &entry.records).any(is_failure) {
                return Ok(Change::Failure);
            }
            seen = entries.last().map_or(now, |entry| entry.position);
        }
        Ok(Change::Content)
    }
}

fn budgets(view: View) -> Budgets {
    match view {
        View::Status => Budgets(1, 2),
        View::Answer => Budgets(2, 8),
        View::Log => Budgets(1, 4),
        View::Raw => Budgets(16, 64),
    }
}

/// Models often fill in a parameter that they do not need with an empty string.
fn given(cursor: Option<&str>) -> Option<&str> {
    cursor.filter(|text| !text.trim().is_empty())
}

/// An answer's part is its invocation. The parts of the log and of the journal are entries, read in opposite ways.
fn start(run: &Run, view: View, latest: Position) -> Place {
    let part = match view {
        View::Answer => run.status.invocation.into(),
        View::Log => latest.0,
        View::Status | View::Raw => 0,
    };
    Place { part, offset: 0 }
}

/// What a reader could mistake about the page.
fn caption(run: &Run, view: View, from: Place, excerpt: &Excerpt) -> Option<&'static str> {
    match view {
        View::Answer if from.part != i64::from(run.status.invocation) => {
            Some("Gap: it has been resumed since. This is the rest of its earlier answer.")
        }
        View::Answer if run.status.phase != Phase::Terminal => Some("There is no answer yet."),
        View::Answer if excerpt.text().is_empty() => Some("Gap: it gave no answer."),
        View::Log => Some("Latest first:"),
        _ => None,
    }
}

fn is_failure(record: &Record) -> bool {
    record.incident.as_ref().is_some_and(|incident| incident.active)
        || matches!(&record.step, Step::Ended(end) if end.outcome != Outcome::Completed)
}
