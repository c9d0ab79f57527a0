// The API's types. `npm run generate` writes this file from openapi/openapi.json.

/**
 * How hard a model reasons.
 */
export type Thinking = 'off' | 'minimal' | 'low' | 'medium' | 'high' | 'xhigh' | 'max';
/**
 * OpenAI's processing tier. Other providers are not sent it.
 */
export type ServiceTier = 'auto' | 'default' | 'flex' | 'priority' | 'scale';
/**
 * A duration in seconds, which may have a fraction.
 */
export type Seconds = number;
/**
 * Where tools may write, from the loosest to the strictest.
 */
export type SandboxMode = 'off' | 'workspace' | 'read-only';
/**
 * Whether a run gets a git worktree of its own.
 */
export type Isolation = 'off' | 'worktree';
export type Speaker = 'user' | 'assistant' | 'tool' | 'summary';
export type RunId = string;
export type RunKind = 'agent' | 'team' | 'workflow';
/**
 * `waiting` is for a child, an approval or a client's tool. A `terminal` run has an outcome.
 */
export type Phase = 'queued' | 'running' | 'waiting' | 'terminal';
/**
 * How an invocation ended.
 */
export type Outcome =
  'completed' | 'error' | 'turn_limit' | 'timeout' | 'queue_timeout' | 'budget_limit' | 'cancelled' | 'lost';
/**
 * `quiet` is a minute without output by default, and `stale` five. An `orphaned` run's node has lost its lease,
 * and no other has taken over yet. An `unreadable` run waits for a node that knows all that is stored of it, and
 * its `activity` says what the others do not.
 */
export type Health = 'ok' | 'quiet' | 'stale' | 'orphaned' | 'unreadable';
export type PendingKind = 'approval' | 'client' | 'question';
export type PlanStatus = 'pending' | 'in_progress' | 'completed';
/**
 * How a sandbox is enforced: in `namespaces` of its own, or by `landlock` and seccomp alone.
 */
export type SandboxMechanism = 'namespaces' | 'landlock';
export type ModelChangeReason = 'fallback' | 'resume';
/**
 * How a batch's ends are reported: `async` one by one, `group` together, and `smart` together when there are
 * several.
 */
export type Join = 'smart' | 'async' | 'group';
/**
 * `buffered` follows the prompt of a queued run; `delivered` follows the current tool results.
 */
export type Delivery = 'buffered' | 'delivered';
/**
 * `status` is one line, `answer` the result, `log` the latest activity, and `raw` the journal as JSON Lines.
 */
export type View = 'status' | 'answer' | 'log' | 'raw';
/**
 * What has happened since a `status_cursor`. `reset` answers a cursor that is not for this run and view.
 */
export type Change = 'none' | 'content' | 'failure' | 'reset';
export type IncidentKind = 'tool_failure' | 'model_failure' | 'tool_interrupted' | 'worktree_kept';
export type FileStatus = 'added' | 'modified' | 'deleted' | 'renamed';
/**
 * What a mention does. `delegate` leaves a spawn to the caller's own model, and `none` is for text that names
 * no agent.
 */
export type MentionAction = 'steer' | 'resume' | 'spawn' | 'delegate' | 'none';
/**
 * Who starts an agent that a mention names: the server, or the caller's own `model`.
 */
export type MentionMode = 'direct' | 'model';
export type NotificationKind = 'ended' | 'approval' | 'team_message';
/**
 * The server sends `settled` for a member that stopped without a `report`, or could not be woken.
 */
export type MessageKind = 'message' | 'report' | 'settled';
/**
 * Why a call was refused.
 */
export type Code =
  | 'invalid_request'
  | 'invalid_cursor'
  | 'invalid_schedule'
  | 'invalid_script'
  | 'unauthenticated'
  | 'forbidden'
  | 'foreign_scope'
  | 'not_found'
  | 'unknown_member'
  | 'unknown_task'
  | 'unknown_note'
  | 'method_not_allowed'
  | 'not_running'
  | 'still_running'
  | 'idempotency_conflict'
  | 'duplicate_name'
  | 'not_resumable'
  | 'not_pending'
  | 'no_worktree'
  | 'no_checkpoint'
  | 'merge_conflict'
  | 'publish_conflict'
  | 'wrong_site'
  | 'unreadable'
  | 'too_large'
  | 'unknown_agent'
  | 'invalid_agent'
  | 'unknown_model'
  | 'unknown_runner'
  | 'runner_unavailable'
  | 'unsupported_by_runner'
  | 'no_model'
  | 'invalid_cwd'
  | 'not_a_repository'
  | 'remote_failed'
  | 'sandbox_unavailable'
  | 'budget_exhausted'
  | 'no_team'
  | 'nested_team'
  | 'max_teammates'
  | 'unknown_effort'
  | 'self_message'
  | 'chain_exhausted'
  | 'ping_pong'
  | 'repeated_message'
  | 'task_title_required'
  | 'invalid_note_key'
  | 'note_too_long'
  | 'workspace_full'
  | 'queue_full'
  | 'rate_limited'
  | 'internal'
  | 'unavailable';
/**
 * A `managed` member may message only the leader, and a `peer` anyone.
 */
export type Relation = 'managed' | 'peer';
/**
 * A member with mail on its way is `running`. A `ready` one is idle, and its run has been evicted.
 */
export type MemberStatus = 'running' | 'idle' | 'ready';
export type TaskStatus = 'pending' | 'active' | 'done';
/**
 * The `data` of a Server-Sent Event, and the `result` of a WebSocket notification.
 */
export type Event =
  | RunCreatedEvent
  | RunStartedEvent
  | RunRecoveredEvent
  | RunUpdatedEvent
  | RunFinishedEvent
  | RunDeltaEvent
  | RunMessageEvent
  | RunToolStartedEvent
  | RunToolFinishedEvent
  | RunHookEvent
  | RunGateEvent
  | RunFilesChangedEvent
  | RunUsageEvent
  | RunSteeredEvent
  | RunRetryingEvent
  | RunCompactedEvent
  | RunIncidentEvent
  | RunsPurgedEvent
  | ScheduleCreatedEvent
  | ScheduleUpdatedEvent
  | ScheduleDeletedEvent
  | ScheduleFiredEvent
  | ScheduleSkippedEvent
  | ScheduleFailedEvent
  | ScheduleFinishedEvent
  | WorkflowStepStartedEvent
  | WorkflowStepFinishedEvent
  | WorkflowPhaseEvent
  | WorkflowLogEvent
  | TeamCreatedEvent
  | TeamLeaderJoinedEvent
  | TeamMemberJoinedEvent
  | TeamMemberUpdatedEvent
  | TeamMemberDismissedEvent
  | TeamMessageEvent
  | TeamTaskAddedEvent
  | TeamTaskUpdatedEvent
  | TeamNoteWrittenEvent
  | TeamNoteDeletedEvent
  | TeamPausedEvent
  | TeamResumedEvent
  | TeamEndedEvent
  | NotificationEvent;
export type DeltaKind = 'text' | 'thinking' | 'tool_output';
/**
 * When a hook runs. The words are Claude Code's.
 */
export type HookEvent = 'PreToolUse' | 'PostToolUse' | 'Stop';
/**
 * From the mildest to the strictest.
 */
export type HookDecision = 'allow' | 'ask' | 'block' | 'end';
export type CompactionReason = 'threshold' | 'overflow' | 'manual';
export type ScheduleKind = 'cron' | 'interval' | 'once';
/**
 * What becomes of a time that is due while the schedule's last run is live.
 */
export type Overlap = 'skip' | 'allow';
/**
 * `error` is any outcome but `completed`, or a run that could not be started.
 */
export type ScheduleStatus = 'running' | 'success' | 'error';
/**
 * Where an agent is defined.
 */
export type AgentSource = 'builtin' | 'user' | 'project';
/**
 * What the rows of a usage report stand for. A `schedule` is named by its id, and what no schedule started is left out.
 */
export type UsageGroup = 'agent' | 'model' | 'day' | 'hour' | 'scope' | 'owner' | 'schedule';
/**
 * What a token may do. A `viewer` reads its owner's objects, a `member` also works under its roots, and an
 * `admin` sees everything and manages tokens.
 */
export type Role = 'viewer' | 'member' | 'admin';
/**
 * `text`, or the HTML element that fits. HTML in the source is `text`, and an image is a link to it.
 */
export type MarkdownKind =
  | 'text'
  | 'p'
  | 'h1'
  | 'h2'
  | 'h3'
  | 'blockquote'
  | 'pre'
  | 'code'
  | 'ul'
  | 'ol'
  | 'li'
  | 'table'
  | 'tr'
  | 'th'
  | 'td'
  | 'em'
  | 'strong'
  | 'del'
  | 'a'
  | 'span'
  | 'br'
  | 'hr';
export type CheckTopic =
  'server' | 'settings' | 'database' | 'sandbox' | 'providers' | 'model' | 'agents' | 'runners' | 'git';
/**
 * Runs work in spite of a `warning`.
 */
export type CheckStatus = 'ok' | 'warning' | 'failed';

export interface Api {
  methods: Methods;
  problem: Problem;
}
export interface Methods {
  /**
   * Starts a run. With `wait_s`, the answer comes at its end or when the wait is over. Least role: `member`.
   */
  'runs.spawn': {
    params: RunsSpawnRequest;
    result: RunResult;
  };
  /**
   * Lists runs, newest first. Least role: `viewer`.
   */
  'runs.list': {
    params: {
      kind?: RunKind;
      phase?: Phase;
      outcome?: Outcome;
      /**
       * In any letter case.
       */
      agent?: string;
      background?: boolean;
      /**
       * Runs in this folder or below it.
       */
      cwd?: string;
      /**
       * The children of this run.
       */
      parent?: string;
      /**
       * The runs that this schedule started: its id or its name.
       */
      schedule?: string;
      /**
       * Include children. With `parent`, include all that is under it.
       */
      nested?: boolean;
      /**
       * Include evicted runs, and the runs under them.
       */
      include_evicted?: boolean;
      /**
       * Words that the description or the first 8 KiB of the first prompt must hold, or the starts of them.
       */
      q?: string;
      /**
       * Up to 8 of `key=value`, all of which the run's `metadata` must have as a string, a number or a boolean.
       */
      metadata?: string[];
      /**
       * The start or the end of the id.
       */
      id_part?: string;
      /**
       * A whole handle or alias, in any letter case.
       */
      handle?: string;
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: RunLivePage;
  };
  /**
   * Starts several background runs, all or none. Least role: `member`.
   */
  'runs.spawn_batch': {
    params: RunsSpawnBatchRequest;
    result: Spawned;
  };
  /**
   * Returns a run. Least role: `viewer`.
   */
  'runs.get': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Run;
  };
  /**
   * Takes an ended run out of lists and leaves a tombstone, or purges it. Least role: `member`.
   */
  'runs.evict': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
      /**
       * Delete everything that is stored of the run and its descendants.
       */
      purge?: boolean;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Run;
  };
  /**
   * Returns a run with its answer, at its end or when the wait is over. Least role: `viewer`.
   */
  'runs.result': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
      wait_s?: Seconds;
      /**
       * Default: the latest.
       */
      invocation?: number;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: RunResult;
  };
  /**
   * Sends a message to a live run. The model gets it once, in order. Least role: `member`.
   */
  'runs.steer': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
    } & RunsSteerRequest;
    result: Steered;
  };
  /**
   * Stops a run, and answers once it has ended. A run that has already ended is returned unchanged. Least role: `member`.
   */
  'runs.stop': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
    } & RunsStopRequest;
    result: Run;
  };
  /**
   * Continues the conversation of an ended run, as a new invocation. Least role: `member`.
   */
  'runs.resume': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
    } & RunsResumeRequest;
    result: RunResult;
  };
  /**
   * Starts a new run from a copy of a run's history. Least role: `member`.
   */
  'runs.fork': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
    } & RunsForkRequest;
    result: RunResult;
  };
  /**
   * Has the model summarise a run's older turns: at once if it has ended, else before its next model call. Least role: `member`.
   */
  'runs.compact': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
    } & RunsCompactRequest;
    result: Run;
  };
  /**
   * Allows or denies a call that waits for approval. Least role: `member`.
   */
  'runs.approve': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
    } & RunsApproveRequest;
    result: Run;
  };
  /**
   * Answers a call to one of the client's tools. Least role: `member`.
   */
  'runs.tool_result': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
    } & RunsToolResultRequest;
    result: Run;
  };
  /**
   * Withdraws a run from the notifications, before or after its end. Least role: `member`.
   */
  'runs.consume': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
    } & RunsConsumeRequest;
    result: Run;
  };
  /**
   * Lists a run's messages, oldest first. Least role: `viewer`.
   */
  'runs.transcript': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before, or the last page's `event_cursor` for what has been added since.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: TranscriptItemLivePage;
  };
  /**
   * Returns what a run's model has written of its next reply, for a client that has missed those deltas. Least role: `viewer`.
   */
  'runs.draft': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Draft;
  };
  /**
   * Returns a page of a run's answer, status, log or journal, as text for a model within a budget of bytes. Least role: `viewer`.
   */
  'runs.output': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
      view?: View;
      /**
       * The most bytes of `text`: at least 512, and at most 2, 8, 4 or 64 KiB by view.
       */
      max_bytes?: number;
      /**
       * A `next_cursor` or a `status_cursor`.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Output;
  };
  /**
   * Lists what went wrong in a run, newest first, whatever its answer claims. Least role: `viewer`.
   */
  'runs.incidents': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before, or the last page's `event_cursor` for what has been added since.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: IncidentPage;
  };
  /**
   * Returns what a run has changed, in all or between two turns, also while it runs. Least role: `viewer`.
   */
  'runs.diff': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
      /**
       * Compare with the files as this turn left them. Default: 0, which is before the first turn.
       */
      from_turn?: number;
      /**
       * Show the changes up to the end of this turn. Default: the latest that is not taken back.
       */
      to_turn?: number;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Diff;
  };
  /**
   * Takes an ended run's files and conversation to the end of another turn. On a conflict it changes nothing. Least role: `member`.
   */
  'runs.rewind': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
    } & RunsRewindRequest;
    result: Rewound;
  };
  /**
   * Merges an ended run's branch into the one that it started from, and deletes it. On a conflict it changes nothing. Least role: `member`.
   */
  'runs.merge': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
    } & RunsMergeRequest;
    result: Commit;
  };
  /**
   * Brings an ended run's branch up to date with its target, and has its agent resolve the conflicts, as a new invocation. Least role: `member`.
   */
  'runs.sync': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
    } & RunsSyncRequest;
    result: RunResult;
  };
  /**
   * Pushes an ended run's branch to its remote, and opens or updates its pull request. A repeat takes no effect. Least role: `member`.
   */
  'runs.publish': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
    } & RunsPublishRequest;
    result: Publication;
  };
  /**
   * Deletes an ended run's branch, and its folder. Least role: `member`.
   */
  'runs.discard': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
    } & RunsDiscardRequest;
    result: Commit;
  };
  /**
   * Returns an ended run's changes as git objects, for the client to merge into the checkout that it sent. Least role: `member`.
   */
  'runs.pack': {
    params: {
      /**
       * An id, a handle or an alias.
       */
      run: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Pack;
  };
  /**
   * Says whether the server has a client's folder, and by which URL it would fetch that folder's remote. Least role: `member`.
   */
  'checkouts.locate': {
    params: {
      /**
       * A folder's absolute path on the client's machine.
       */
      cwd?: string;
      /**
       * The URL of its remote, with no credential.
       */
      url?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Located;
  };
  /**
   * Stores a part of a git pack, for `repo.sent`. It lasts an hour, or as long as the runs that start from it. Least role: `member`.
   */
  'uploads.create': {
    params: UploadsCreateRequest;
    result: Upload;
  };
  /**
   * Lists evicted runs, newest first. Least role: `viewer`.
   */
  'tombstones.list': {
    params: {
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: TombstonePage;
  };
  /**
   * Lists what `@` can reach: live runs, ended runs, tombstones, then the agents whose handle is free. Least role: `viewer`.
   */
  'mentions.list': {
    params: {
      /**
       * In any letter case, with or without `@`.
       */
      prefix?: string;
      /**
       * The folder whose project's agents are included. Default: the server's.
       */
      cwd?: string;
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: MentionPage;
  };
  /**
   * Steers, resumes or starts whatever the `@handle` at the start of a text stands for. Least role: `member`.
   */
  'mentions.send': {
    params: MentionsSendRequest;
    result: Mentioned;
  };
  /**
   * Lists the notifications that have not been acknowledged, oldest first. Least role: `viewer`.
   */
  'notifications.list': {
    params: {
      wait_s?: Seconds;
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: NotificationPage;
  };
  /**
   * Removes notifications. Least role: `member`.
   */
  'notifications.ack': {
    params: NotificationsAckRequest;
    result: Acknowledged;
  };
  /**
   * Lists the tools with which a client's own model runs agents and leads a team. They are those of `/mcp`. Least role: `viewer`.
   */
  'tools.list': {
    params: {
      /**
       * The folder whose agents the description of `Agent` lists. Default: the server's.
       */
      cwd?: string;
      /**
       * As in `tools.call`.
       */
      background?: boolean;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: OfferedToolPage;
  };
  /**
   * Carries out a model's call of one of those tools. A refusal is a result, and a viewer may use those that read. Least role: `viewer`.
   */
  'tools.call': {
    params: {
      /**
       * The tool's name.
       */
      name: string;
    } & ToolsCallRequest;
    result: ToolAnswer;
  };
  /**
   * Starts a script that orchestrates agents. With `wait_s`, the answer comes at its end or when the wait is over. Least role: `member`.
   */
  'workflows.start': {
    params: WorkflowsStartRequest;
    result: Workflow;
  };
  /**
   * Lists workflows, newest first. Least role: `viewer`.
   */
  'workflows.list': {
    params: {
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: WorkflowLivePage;
  };
  /**
   * Returns a workflow, at its end or when the wait is over. Least role: `viewer`.
   */
  'workflows.get': {
    params: {
      /**
       * Its id.
       */
      workflow: string;
      wait_s?: Seconds;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Workflow;
  };
  /**
   * Runs an ended workflow's script again. Steps that completed keep their results, and the others run anew. Least role: `member`.
   */
  'workflows.retry': {
    params: {
      /**
       * Its id.
       */
      workflow: string;
    } & WorkflowsRetryRequest;
    result: Workflow;
  };
  /**
   * Starts a team, and its leader if it is to have a hosted one. Least role: `member`.
   */
  'teams.create': {
    params: TeamsCreateRequest;
    result: Team;
  };
  /**
   * Lists teams, newest first. Least role: `viewer`.
   */
  'teams.list': {
    params: {
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: TeamPage;
  };
  /**
   * Returns a team, also after its end. Least role: `viewer`.
   */
  'teams.get': {
    params: {
      /**
       * The team's id.
       */
      team: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Team;
  };
  /**
   * Ends a team, and answers once its runs have stopped. Only its messages and its log stay. Least role: `member`.
   */
  'teams.end': {
    params: {
      /**
       * The team's id.
       */
      team: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Team;
  };
  /**
   * Adds a teammate, which starts on its task. Least role: `member`.
   */
  'teams.spawn': {
    params: {
      /**
       * The team's id.
       */
      team: string;
    } & TeamsSpawnRequest;
    result: Member;
  };
  /**
   * Changes whom a teammate may message. Least role: `member`.
   */
  'teams.relation': {
    params: {
      /**
       * The team's id.
       */
      team: string;
      /**
       * A name in any letter case, or a run id.
       */
      member: string;
    } & TeamsRelationRequest;
    result: Member;
  };
  /**
   * Stops a teammate, and removes it with its pad and its unread mail. Least role: `member`.
   */
  'teams.dismiss': {
    params: {
      /**
       * The team's id.
       */
      team: string;
      /**
       * A name in any letter case, or a run id.
       */
      member: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Member;
  };
  /**
   * Sends a teammate a message, which becomes its next invocation. Least role: `member`.
   */
  'teams.send': {
    params: {
      /**
       * The team's id.
       */
      team: string;
    } & TeamsSendRequest;
    result: TeamMessage;
  };
  /**
   * Adds a task. Least role: `member`.
   */
  'teams.add_task': {
    params: {
      /**
       * The team's id.
       */
      team: string;
    } & TeamsAddTaskRequest;
    result: Task;
  };
  /**
   * Changes a task. Least role: `member`.
   */
  'teams.update_task': {
    params: {
      /**
       * The team's id.
       */
      team: string;
      task_id: string;
    } & TeamsUpdateTaskRequest;
    result: Task;
  };
  /**
   * Lists the notes of the board or of the leader's pad, latest written first. Least role: `viewer`.
   */
  'teams.board': {
    params: {
      /**
       * The team's id.
       */
      team: string;
      /**
       * The leader's pad in place of the board.
       */
      private?: boolean;
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: NoteSummaryPage;
  };
  /**
   * Returns a note with its text. Least role: `viewer`.
   */
  'teams.get_note': {
    params: {
      /**
       * The team's id.
       */
      team: string;
      key: string;
      /**
       * On the leader's pad in place of the board.
       */
      private?: boolean;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Note;
  };
  /**
   * Writes a note, or replaces it. Least role: `member`.
   */
  'teams.put_note': {
    params: {
      /**
       * The team's id.
       */
      team: string;
      /**
       * Letters of any script, digits, spaces, dots, dashes and underscores.
       */
      key: string;
    } & TeamsPutNoteRequest;
    result: Note;
  };
  /**
   * Deletes a note, and returns it. Least role: `member`.
   */
  'teams.delete_note': {
    params: {
      /**
       * The team's id.
       */
      team: string;
      key: string;
      /**
       * On the leader's pad in place of the board.
       */
      private?: boolean;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Note;
  };
  /**
   * Lists a team's events, oldest first. Least role: `viewer`.
   */
  'teams.log': {
    params: {
      /**
       * The team's id.
       */
      team: string;
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: EventPage;
  };
  /**
   * Lists the agents that a folder offers, and the files that cannot be understood. Least role: `viewer`.
   */
  'agents.list': {
    params: {
      /**
       * The folder whose project's agents are included. Default: the server's.
       */
      cwd?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: AgentList;
  };
  /**
   * Returns an agent with its system prompt. Least role: `viewer`.
   */
  'agents.get': {
    params: {
      /**
       * In any letter case.
       */
      name: string;
      /**
       * A folder of the project. Without it, a read looks in the server's folder, and a removal among the server's
       * own agents.
       */
      cwd?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: AgentDetail;
  };
  /**
   * Writes an agent's file, in a project or among the server's own agents. Least role: `member`.
   */
  'agents.put': {
    params: {
      name: string;
    } & AgentsPutRequest;
    result: AgentDetail;
  };
  /**
   * Removes an agent's file, from a project or from the server's own agents. Least role: `member`.
   */
  'agents.delete': {
    params: {
      /**
       * In any letter case.
       */
      name: string;
      /**
       * A folder of the project. Without it, a read looks in the server's folder, and a removal among the server's
       * own agents.
       */
      cwd?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: DeletedAgent;
  };
  /**
   * Lists the known models of the configured providers, the default first. Least role: `viewer`.
   */
  'models.list': {
    params: {
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: ModelPage;
  };
  /**
   * Lists the programs that can drive a run, and how to install those that are missing. Least role: `viewer`.
   */
  'runners.list': {
    params: {
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: RunnerPage;
  };
  /**
   * Sums tokens and cost. Least role: `viewer`.
   */
  'usage.get': {
    params: {
      group_by?: UsageGroup;
      /**
       * Usage is kept by the minute, and the minute that holds this time is included.
       */
      since?: string;
      /**
       * Minutes that start at or after this time are left out.
       */
      until?: string;
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: UsageRowPage;
  };
  /**
   * Makes a schedule, which starts its work with the caller's token. Least role: `member`.
   */
  'schedules.create': {
    params: SchedulesCreateRequest;
    result: Schedule;
  };
  /**
   * Lists schedules, newest first. Least role: `viewer`.
   */
  'schedules.list': {
    params: {
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: SchedulePage;
  };
  /**
   * Returns the times at which a schedule would fire. Least role: `viewer`.
   */
  'schedules.preview': {
    params: {
      /**
       * A cron pattern, an interval or one time.
       */
      schedule: string;
      /**
       * An IANA name. Default: `UTC`.
       */
      timezone?: string;
      /**
       * Stands for now.
       */
      after?: string;
      /**
       * Default: 5. At most 500.
       */
      count?: number;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: SchedulePreview;
  };
  /**
   * Returns a schedule. Least role: `viewer`.
   */
  'schedules.get': {
    params: {
      /**
       * An id or a name.
       */
      schedule_id: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Schedule;
  };
  /**
   * Changes a schedule, which from then on acts with the caller's token, but keeps a member's if an admin calls. Least role: `member`.
   */
  'schedules.update': {
    params: {
      /**
       * An id or a name.
       */
      schedule_id: string;
    } & SchedulesUpdateRequest;
    result: Schedule;
  };
  /**
   * Deletes a schedule. Its runs stay, and live ones go on. Least role: `member`.
   */
  'schedules.delete': {
    params: {
      /**
       * An id or a name.
       */
      schedule_id: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Schedule;
  };
  /**
   * Lists a schedule's runs, newest first. Evicted ones are among them. Least role: `viewer`.
   */
  'schedules.history': {
    params: {
      /**
       * An id or a name.
       */
      schedule_id: string;
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: RunPage;
  };
  /**
   * Starts a schedule's work now, even if it is disabled or its last run is live. Its times stay as they are. Least role: `member`.
   */
  'schedules.trigger': {
    params: {
      /**
       * An id or a name.
       */
      schedule_id: string;
    } & SchedulesTriggerRequest;
    result: Run;
  };
  /**
   * Makes a token. Its secret is shown only once. Least role: `admin`.
   */
  'tokens.create': {
    params: TokensCreateRequest;
    result: CreatedToken;
  };
  /**
   * Lists tokens, newest first. Least role: `admin`.
   */
  'tokens.list': {
    params: {
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: TokenPage;
  };
  /**
   * Revokes a token, ends its streams, stops its runs and disables its schedules. Least role: `admin`.
   */
  'tokens.revoke': {
    params: {
      token_id: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: Token;
  };
  /**
   * Makes a code that signs a browser in to the dashboard as the caller, once and within five minutes. Least role: `viewer`.
   */
  'sign_ins.create': {
    params: SignInsCreateRequest;
    result: SignIn;
  };
  /**
   * Parses Markdown, such as an agent's answer, into nodes that are safe to show. Least role: `viewer`.
   */
  'markdown.parse': {
    params: MarkdownParseRequest;
    result: ParsedMarkdown;
  };
  /**
   * Lists the nodes that hold a lease. Least role: `viewer`.
   */
  'nodes.list': {
    params: {
      /**
       * Items per page. Default: 50. At most 500.
       */
      limit?: number;
      /**
       * The `next_cursor` of the page before.
       */
      cursor?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: NodePage;
  };
  /**
   * Checks the database, the sandbox, the providers, the agent files and git, and says how to fix each. Least role: `admin`.
   */
  'checks.list': {
    params: {
      /**
       * The folder whose project's agent files are checked. Default: the server's.
       */
      cwd?: string;
      /**
       * A namespace of the token's owner, such as one project in an editor. Default: `default`.
       */
      scope?: string;
      /**
       * Reach every scope.
       */
      all?: boolean;
      /**
       * The owner to act for. Only an admin may name another than its own.
       */
      owner?: string;
    };
    result: CheckPage;
  };
  /**
   * Has a model think and call a tool, in two real turns, and reports each step and its cost. Least role: `admin`.
   */
  'checks.model': {
    params: ChecksModelRequest;
    result: CheckPage;
  };
}
export interface RunsSpawnRequest {
  /**
   * The task. It must not be blank.
   */
  prompt: string;
  /**
   * Default: `general-purpose`. Also spelled `subagent_type`.
   */
  agent?: string | null;
  /**
   * An agent file's text, in place of `agent`.
   */
  definition?: string | null;
  /**
   * The program that drives the run, such as `claude` or `codex`. Default: the server's own loop. The agent file
   * outranks it.
   */
  runner?: string | null;
  /**
   * Default: the start of the prompt.
   */
  description?: string | null;
  /**
   * An alias to reach the run by. It is numbered when it is taken.
   */
  name?: string | null;
  /**
   * The workspace. Default: the server's working folder.
   */
  cwd?: string | null;
  repo?: Repo | null;
  /**
   * Variables for the run's commands: up to 128 KiB each, and 1 MiB together.
   */
  env?: {
    [k: string]: string;
  } | null;
  /**
   * The names of configured secrets, which commands get as variables.
   */
  secrets?: string[] | null;
  /**
   * `provider/id`, an alias, or a part of an id. The agent file outranks it.
   */
  model?: string | null;
  /**
   * Up to 8 models that the run moves on to, in order, when its own keeps failing. The agent file outranks it.
   * Default: the parent's, or else the server's.
   */
  fallback_models?: string[] | null;
  thinking?: Thinking | null;
  service_tier?: ServiceTier | null;
  /**
   * Model calls per invocation.
   */
  max_turns?: number | null;
  /**
   * The model is told to wrap up when this many turns are left.
   */
  wrap_up_turns?: number | null;
  max_duration_s?: Seconds | null;
  queue_timeout_s?: Seconds | null;
  /**
   * Tokens over the run's lifetime, with everything under it.
   */
  max_tokens?: number | null;
  /**
   * Cost over the run's lifetime, with everything under it.
   */
  max_cost_usd?: number | null;
  sandbox?: SandboxMode | null;
  /**
   * `false` turns the network off for the run and all under it. `true` opens nothing.
   */
  network?: boolean | null;
  /**
   * Of the hosts that the server allows or a person approves, the run and all under it may reach only these: up to
   * 100 names, `*.` patterns and `host:port`.
   */
  only_hosts?: string[] | null;
  isolation?: Isolation | null;
  /**
   * A command for each new worktree, such as one that installs packages. The agent file's comes first.
   */
  setup?: string | null;
  /**
   * A command that must exit with 0 on the final files for the run to complete. The agent file's must pass too.
   */
  gate?: string | null;
  /**
   * How often a failed gate goes back to the model. Default: 2. The smaller of this and the agent file's counts.
   */
  gate_repairs?: number | null;
  publish?: PublishOptions | null;
  /**
   * Offer no MCP tools.
   */
  isolated?: boolean | null;
  /**
   * Tools whose calls need approval, besides the agent file's.
   */
  ask_tools?: string[] | null;
  client_tools?: ClientTool[] | null;
  /**
   * A JSON Schema. The run ends with a value that fits it, or fails.
   */
  output_schema?: {
    [k: string]: unknown;
  } | null;
  /**
   * Start from `context`. The agent file outranks it.
   */
  inherit_context?: boolean | null;
  /**
   * The caller's conversation so far.
   */
  context?: ContextMessage[] | null;
  /**
   * The caller's system prompt, which an agent with `prompt_mode: append` starts from.
   */
  parent_prompt?: string | null;
  /**
   * Up to 100 images that go with the prompt.
   */
  images?: Image[] | null;
  /**
   * Files and selections that go with the prompt: up to 32, with 256 KiB of text each and 1 MiB together.
   */
  files?: Attachment[] | null;
  /**
   * A configured webhook, which is told of the end.
   */
  notify?: string | null;
  /**
   * The caller's own data, which is returned with the run.
   */
  metadata?: {
    [k: string]: unknown;
  } | null;
  wait_s?: Seconds | null;
  /**
   * A repeat with the same key returns the first call's run.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface Repo {
  /**
   * An https, http, ssh, git or file URL, or `user@host:path`. It must hold no credential. Only `sent` can do without.
   */
  url?: string;
  /**
   * A branch, a tag, a commit's whole id, or a ref such as `refs/pull/7/head`. Default: the default branch. With `sent`,
   * it is what that builds on, and is needed only if no branch or tag has that.
   */
  ref?: string;
  sent?: Sent;
}
/**
 * A client's checkout, as it stood. Each commit is given by its whole id.
 */
export interface Sent {
  /**
   * The commit that was checked out.
   */
  head: string;
  /**
   * The branch that was checked out, if any.
   */
  branch?: string;
  /**
   * A commit whose only parent is `head`, and which has the files as they were. It is never published.
   */
  uncommitted?: string;
  /**
   * Up to 16 uploads. Joined in this order, they are a git pack of all that the remote lacks of these commits.
   */
  uploads?: string[];
}
/**
 * Where a run's work goes when it completes.
 */
export interface PublishOptions {
  /**
   * The remote's branch. Default: the name of the run's own.
   */
  branch?: string | null;
  pull_request?: PullRequest | null;
}
export interface PullRequest {
  /**
   * Default: the run's description.
   */
  title?: string | null;
  /**
   * Default: the branch that the run started from, if the remote has it, or else the remote's default branch.
   */
  base?: string | null;
  /**
   * Open it as a draft.
   */
  draft?: boolean | null;
}
/**
 * A tool that the client executes, such as an editor's diagnostics.
 */
export interface ClientTool {
  /**
   * Up to 64 of `A-Z`, `a-z`, `0-9`, `_` and `-`.
   */
  name: string;
  description?: string | null;
  /**
   * A JSON Schema of type `object`. Default: no parameters.
   */
  parameters?: {
    [k: string]: unknown;
  } | null;
  timeout_s?: Seconds | null;
}
export interface ContextMessage {
  role: Speaker;
  text: string;
}
export interface Image {
  /**
   * `image/png`, `image/jpeg`, `image/gif` or `image/webp`.
   */
  media_type: string;
  /**
   * The file, in base64.
   */
  data: string;
}
/**
 * A file, or a selection of its lines, that the model is shown with a message.
 */
export interface Attachment {
  /**
   * Without `text`, the server reads this text file or image, provided that the run may read it and that it is under
   * the caller's roots. A relative path starts at the run's folder.
   */
  path: string;
  /**
   * The content, from the caller. `path` is then only its name, and the lines only say where it is from.
   */
  text?: string | null;
  /**
   * The first line of a selection, from 1.
   */
  start_line?: number | null;
  /**
   * Its last line. Default: that of the file.
   */
  end_line?: number | null;
}
/**
 * A run with its answer.
 */
export interface RunResult {
  id: RunId;
  kind: RunKind;
  owner: string;
  scope: string;
  agent: string;
  /**
   * The program that drives it. It is left out for the server's own loop.
   */
  runner?: string;
  display_name: string;
  color: string | null;
  /**
   * Reaches a top-level run within its scope.
   */
  handle: string | null;
  /**
   * A second handle, from the spawn's `name`.
   */
  alias: string | null;
  description: string;
  /**
   * With a `repo`, a folder of that: `.` is its top.
   */
  cwd: string;
  repo?: Repo;
  metadata: {
    [k: string]: unknown;
  } | null;
  /**
   * `provider/id`: the one that it is on now.
   */
  model: string;
  thinking: Thinking | null;
  service_tier: ServiceTier | null;
  requested: Requested;
  root_id: RunId;
  parent_id: RunId | null;
  /**
   * The parent's tool call that spawned it.
   */
  parent_call_id: string | null;
  /**
   * 1 for a top-level run.
   */
  depth: number;
  schedule_id: string | null;
  /**
   * The webhook that is told of each of its ends.
   */
  notify: string | null;
  /**
   * Only nodes of this site drive it. Empty with a `repo`, since any node can.
   */
  site: string;
  created_at: string;
  phase: Phase;
  outcome: Outcome | null;
  error: RunError | null;
  health: Health;
  /**
   * What it is doing, in a few words.
   */
  activity: string | null;
  /**
   * The calls that wait for the client.
   */
  pending_calls: PendingCall[];
  /**
   * The steps that its model has planned with `todo_write`. It is left out while there are none.
   */
  plan?: PlanItem[];
  /**
   * No caller waited for this invocation when it was asked for.
   */
  background: boolean;
  /**
   * 1 for the spawn, and one more for each resume.
   */
  invocation: number;
  /**
   * Model calls in this invocation, retries and compactions aside.
   */
  turns: number;
  lifetime_turns: number;
  /**
   * The turns that a rewind has taken back. It is left out while there are none.
   */
  rewound_turns?: Turns[];
  tool_uses: number;
  compactions: number;
  /**
   * How full the model's context window is. `null` before the first reply.
   */
  context_percent: number | null;
  context?: ContextSize;
  usage: Usage;
  tree_usage: Usage;
  limits: Limits;
  /**
   * It answered after it was told to wrap up.
   */
  wrapped_up: boolean;
  /**
   * The node that drives it.
   */
  node: string | null;
  worktree: Worktree | null;
  gate?: Gate;
  published?: Publication;
  sandbox_mechanism?: SandboxMechanism;
  hosts?: Hosts;
  model_change?: ModelChange;
  /**
   * The number of active incidents.
   */
  incidents: number;
  warnings: string[];
  /**
   * The first 500 characters of the result.
   */
  result_preview: string | null;
  /**
   * Its result has been taken, so no notification reports its end.
   */
  consumed: boolean;
  /**
   * It is left out of lists.
   */
  evicted: boolean;
  started_at: string | null;
  ended_at: string | null;
  /**
   * The whole answer, or the latest assistant text when it ended otherwise. `null` until it ends.
   */
  result: string | null;
  /**
   * The value that fits the spawn's `output_schema`.
   */
  structured?: {
    [k: string]: unknown;
  };
}
/**
 * What the caller asked for and did not get.
 */
export interface Requested {
  model?: string;
  thinking?: Thinking;
  service_tier?: ServiceTier;
  isolation?: Isolation;
  inherit_context?: boolean;
  /**
   * Of a parent's `Agent` call.
   */
  run_in_background?: boolean;
}
/**
 * Why an invocation did not complete.
 */
export interface RunError {
  code: string;
  /**
   * Quotes the provider, where the provider refused.
   */
  message: string;
}
export interface PendingCall {
  call_id: string;
  kind: PendingKind;
  tool: string;
  args: {
    [k: string]: unknown;
  };
  /**
   * What an `edit` or a `write` would change, as a unified diff.
   */
  patch: string | null;
  /**
   * The public hosts that an approval would open. It is left out when there are none.
   */
  hosts?: string[];
  /**
   * For a simple command, a `remember_prefix` to offer.
   */
  prefix?: string;
}
/**
 * One step of a plan.
 */
export interface PlanItem {
  /**
   * One line, of up to 200 characters.
   */
  content: string;
  status: PlanStatus;
}
/**
 * Turns in a row, with both ends included.
 */
export interface Turns {
  first: number;
  last: number;
}
/**
 * How much of a model's context window a run takes.
 */
export interface ContextSize {
  tokens: number;
  window: number;
}
/**
 * What model calls have used. The default is that of no call: nothing, at no cost.
 */
export interface Usage {
  /**
   * Input tokens that were neither read from a cache nor written to one.
   */
  input: number;
  /**
   * Output tokens, reasoning included.
   */
  output: number;
  cache_read: number;
  cache_write: number;
  /**
   * `input` + `output` + `cache_write`: what `max_tokens` limits.
   */
  total: number;
  /**
   * `null` when a price is unknown.
   */
  cost_usd: number | null;
  /**
   * A provider reported no usage, so some of these figures are estimates.
   */
  estimated: boolean;
}
/**
 * The limits in effect.
 */
export interface Limits {
  max_turns: number;
  wrap_up_turns: number;
  max_duration_s: Seconds;
  queue_timeout_s: Seconds;
  max_tokens: number;
  max_cost_usd: number | null;
}
export interface Worktree {
  /**
   * After the run's end the folder stays until a merge, a discard or its eviction, or until newer ones need the room.
   */
  path: string;
  /**
   * `null` once the run has ended with no changes, or they have been merged or discarded.
   */
  branch: string | null;
  /**
   * The branch that it started from, which a merge goes to. Absent if it started on a detached head.
   */
  target?: string;
  /**
   * The commit that it started from.
   */
  base_sha: string;
  /**
   * The latest commit of its changes.
   */
  head_sha: string | null;
  has_changes: boolean;
  merged: boolean;
}
/**
 * The gate of a run's latest invocation.
 */
export interface Gate {
  /**
   * The agent file's, then the caller's. Each is cut to 200 characters.
   */
  commands: string[];
  /**
   * How often a failure may go back to the model.
   */
  repairs: number;
  repairs_used: number;
  /**
   * It has passed, and the run has had no turn and no rewind since.
   */
  passed: boolean;
  /**
   * The commit that it passed on, for an isolated run.
   */
  commit: string | null;
}
export interface Publication {
  branch: string;
  /**
   * What was pushed.
   */
  commit: string;
  pull_request_url: string | null;
}
/**
 * Where a run's commands have connected through the sandbox's proxy, each as `host:port`, oldest first.
 */
export interface Hosts {
  /**
   * At most 32.
   */
  reached: string[];
  /**
   * At most 32, of which 8 are on loopback.
   */
  refused: string[];
  /**
   * There were more than the lists hold.
   */
  truncated: boolean;
}
/**
 * A change of a run's model or of its thinking level.
 */
export interface ModelChange {
  reason: ModelChangeReason;
  from: string;
  to: string;
  thinking: Thinking | null;
  service_tier: ServiceTier | null;
}
/**
 * One page of a list that the event stream keeps current.
 */
export interface RunLivePage {
  items: Run[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  /**
   * Pass it as `after` to an event stream, to continue exactly where this page stood.
   */
  event_cursor: string;
  minItems?: 0;
}
/**
 * One agent's conversation.
 */
export interface Run {
  id: RunId;
  kind: RunKind;
  owner: string;
  scope: string;
  agent: string;
  /**
   * The program that drives it. It is left out for the server's own loop.
   */
  runner?: string;
  display_name: string;
  color: string | null;
  /**
   * Reaches a top-level run within its scope.
   */
  handle: string | null;
  /**
   * A second handle, from the spawn's `name`.
   */
  alias: string | null;
  description: string;
  /**
   * With a `repo`, a folder of that: `.` is its top.
   */
  cwd: string;
  repo?: Repo;
  metadata: {
    [k: string]: unknown;
  } | null;
  /**
   * `provider/id`: the one that it is on now.
   */
  model: string;
  thinking: Thinking | null;
  service_tier: ServiceTier | null;
  requested: Requested;
  root_id: RunId;
  parent_id: RunId | null;
  /**
   * The parent's tool call that spawned it.
   */
  parent_call_id: string | null;
  /**
   * 1 for a top-level run.
   */
  depth: number;
  schedule_id: string | null;
  /**
   * The webhook that is told of each of its ends.
   */
  notify: string | null;
  /**
   * Only nodes of this site drive it. Empty with a `repo`, since any node can.
   */
  site: string;
  created_at: string;
  phase: Phase;
  outcome: Outcome | null;
  error: RunError | null;
  health: Health;
  /**
   * What it is doing, in a few words.
   */
  activity: string | null;
  /**
   * The calls that wait for the client.
   */
  pending_calls: PendingCall[];
  /**
   * The steps that its model has planned with `todo_write`. It is left out while there are none.
   */
  plan?: PlanItem[];
  /**
   * No caller waited for this invocation when it was asked for.
   */
  background: boolean;
  /**
   * 1 for the spawn, and one more for each resume.
   */
  invocation: number;
  /**
   * Model calls in this invocation, retries and compactions aside.
   */
  turns: number;
  lifetime_turns: number;
  /**
   * The turns that a rewind has taken back. It is left out while there are none.
   */
  rewound_turns?: Turns[];
  tool_uses: number;
  compactions: number;
  /**
   * How full the model's context window is. `null` before the first reply.
   */
  context_percent: number | null;
  context?: ContextSize;
  usage: Usage;
  tree_usage: Usage;
  limits: Limits;
  /**
   * It answered after it was told to wrap up.
   */
  wrapped_up: boolean;
  /**
   * The node that drives it.
   */
  node: string | null;
  worktree: Worktree | null;
  gate?: Gate;
  published?: Publication;
  sandbox_mechanism?: SandboxMechanism;
  hosts?: Hosts;
  model_change?: ModelChange;
  /**
   * The number of active incidents.
   */
  incidents: number;
  warnings: string[];
  /**
   * The first 500 characters of the result.
   */
  result_preview: string | null;
  /**
   * Its result has been taken, so no notification reports its end.
   */
  consumed: boolean;
  /**
   * It is left out of lists.
   */
  evicted: boolean;
  started_at: string | null;
  ended_at: string | null;
}
export interface RunsSpawnBatchRequest {
  /**
   * From 1 to 100 background runs. All are created, or none.
   */
  runs: Spawn[];
  join?: Join | null;
  /**
   * A configured webhook, which is told once, when all have ended.
   */
  notify?: string | null;
  /**
   * A repeat with the same key returns the first call's runs.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
/**
 * What a new run is to do. Each limit is the smallest of this one, the agent file's and the server's.
 */
export interface Spawn {
  /**
   * The task. It must not be blank.
   */
  prompt: string;
  /**
   * Default: `general-purpose`. Also spelled `subagent_type`.
   */
  agent?: string | null;
  /**
   * An agent file's text, in place of `agent`.
   */
  definition?: string | null;
  /**
   * The program that drives the run, such as `claude` or `codex`. Default: the server's own loop. The agent file
   * outranks it.
   */
  runner?: string | null;
  /**
   * Default: the start of the prompt.
   */
  description?: string | null;
  /**
   * An alias to reach the run by. It is numbered when it is taken.
   */
  name?: string | null;
  /**
   * The workspace. Default: the server's working folder.
   */
  cwd?: string | null;
  repo?: Repo | null;
  /**
   * Variables for the run's commands: up to 128 KiB each, and 1 MiB together.
   */
  env?: {
    [k: string]: string;
  } | null;
  /**
   * The names of configured secrets, which commands get as variables.
   */
  secrets?: string[] | null;
  /**
   * `provider/id`, an alias, or a part of an id. The agent file outranks it.
   */
  model?: string | null;
  /**
   * Up to 8 models that the run moves on to, in order, when its own keeps failing. The agent file outranks it.
   * Default: the parent's, or else the server's.
   */
  fallback_models?: string[] | null;
  thinking?: Thinking | null;
  service_tier?: ServiceTier | null;
  /**
   * Model calls per invocation.
   */
  max_turns?: number | null;
  /**
   * The model is told to wrap up when this many turns are left.
   */
  wrap_up_turns?: number | null;
  max_duration_s?: Seconds | null;
  queue_timeout_s?: Seconds | null;
  /**
   * Tokens over the run's lifetime, with everything under it.
   */
  max_tokens?: number | null;
  /**
   * Cost over the run's lifetime, with everything under it.
   */
  max_cost_usd?: number | null;
  sandbox?: SandboxMode | null;
  /**
   * `false` turns the network off for the run and all under it. `true` opens nothing.
   */
  network?: boolean | null;
  /**
   * Of the hosts that the server allows or a person approves, the run and all under it may reach only these: up to
   * 100 names, `*.` patterns and `host:port`.
   */
  only_hosts?: string[] | null;
  isolation?: Isolation | null;
  /**
   * A command for each new worktree, such as one that installs packages. The agent file's comes first.
   */
  setup?: string | null;
  /**
   * A command that must exit with 0 on the final files for the run to complete. The agent file's must pass too.
   */
  gate?: string | null;
  /**
   * How often a failed gate goes back to the model. Default: 2. The smaller of this and the agent file's counts.
   */
  gate_repairs?: number | null;
  publish?: PublishOptions | null;
  /**
   * Offer no MCP tools.
   */
  isolated?: boolean | null;
  /**
   * Tools whose calls need approval, besides the agent file's.
   */
  ask_tools?: string[] | null;
  client_tools?: ClientTool[] | null;
  /**
   * A JSON Schema. The run ends with a value that fits it, or fails.
   */
  output_schema?: {
    [k: string]: unknown;
  } | null;
  /**
   * Start from `context`. The agent file outranks it.
   */
  inherit_context?: boolean | null;
  /**
   * The caller's conversation so far.
   */
  context?: ContextMessage[] | null;
  /**
   * The caller's system prompt, which an agent with `prompt_mode: append` starts from.
   */
  parent_prompt?: string | null;
  /**
   * Up to 100 images that go with the prompt.
   */
  images?: Image[] | null;
  /**
   * Files and selections that go with the prompt: up to 32, with 256 KiB of text each and 1 MiB together.
   */
  files?: Attachment[] | null;
  /**
   * A configured webhook, which is told of the end.
   */
  notify?: string | null;
  /**
   * The caller's own data, which is returned with the run.
   */
  metadata?: {
    [k: string]: unknown;
  } | null;
  wait_s?: Seconds | null;
  /**
   * A repeat with the same key returns the first call's run.
   */
  idempotency_key?: string | null;
}
export interface Spawned {
  /**
   * In the order of the batch.
   */
  items: Run[];
  minItems?: 0;
}
export interface RunsSteerRequest {
  message: string;
  /**
   * Up to 100 images that go with the message.
   */
  images?: Image[] | null;
  /**
   * Files and selections that go with the message: up to 32, with 256 KiB of text each and 1 MiB together.
   */
  files?: Attachment[] | null;
  /**
   * Cancel the model call or tool in flight first.
   */
  interrupt?: boolean | null;
  /**
   * A repeat with the same key sends no second message.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface Steered {
  delivery: Delivery;
  run: Run;
}
export interface RunsStopRequest {
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface RunsResumeRequest {
  prompt: string;
  /**
   * Up to 100 images that go with the prompt.
   */
  images?: Image[] | null;
  /**
   * Files and selections that go with the prompt: up to 32, with 256 KiB of text each and 1 MiB together.
   */
  files?: Attachment[] | null;
  /**
   * Replaces the run's model from now on.
   */
  model?: string | null;
  thinking?: Thinking | null;
  max_turns?: number | null;
  wrap_up_turns?: number | null;
  max_duration_s?: Seconds | null;
  queue_timeout_s?: Seconds | null;
  /**
   * Replaces the run's budget, up to the server's.
   */
  max_tokens?: number | null;
  /**
   * Replaces the run's budget, up to the server's.
   */
  max_cost_usd?: number | null;
  /**
   * Replaces the caller's gate from now on. An empty one removes it. The agent file's stays.
   */
  gate?: string | null;
  /**
   * Default: as before. Each invocation has all of its repairs.
   */
  gate_repairs?: number | null;
  wait_s?: Seconds | null;
  /**
   * A repeat with the same key starts no second invocation.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface RunsForkRequest {
  prompt: string;
  /**
   * Copy the history, and a worktree's files, as they were at the end of this turn. Default: all of it.
   */
  at_turn?: number | null;
  /**
   * Default: the run's own.
   */
  model?: string | null;
  wait_s?: Seconds | null;
  /**
   * A repeat with the same key returns the first call's run.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface RunsCompactRequest {
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface RunsApproveRequest {
  call_id: string;
  allow: boolean;
  /**
   * The model is told it with a denial.
   */
  reason?: string | null;
  /**
   * Allow this tool for the rest of the run or, if the call has `hosts`, those instead.
   */
  remember?: boolean | null;
  /**
   * In place of that, allow the simple commands that begin with these words, as this call's must. At most 1,024 bytes.
   */
  remember_prefix?: string | null;
  /**
   * A repeat with the same key is not refused.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface RunsToolResultRequest {
  call_id: string;
  text: string;
  is_error?: boolean | null;
  /**
   * A repeat with the same key is not refused.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface RunsConsumeRequest {
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
/**
 * One page of a list that the event stream keeps current.
 */
export interface TranscriptItemLivePage {
  items: TranscriptItem[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  /**
   * Pass it as `after` to an event stream, to continue exactly where this page stood.
   */
  event_cursor: string;
  minItems?: 0;
}
export interface TranscriptItem {
  role: Speaker;
  text: string;
  /**
   * The turn that it belongs to, counted over the run's lifetime. A user message belongs to the turn that
   * answers it.
   */
  turn: number;
  /**
   * The calls of an assistant message.
   */
  calls: Call[];
  /**
   * The call that a tool result answers.
   */
  call_id: string | null;
  is_error: boolean;
  /**
   * A user message that the server has written for the model, such as a child's report. It is left out otherwise.
   */
  is_notice?: boolean;
  /**
   * What an `edit` or a `write` has changed, as a unified diff. It is left out for anything else.
   */
  patch?: string;
  at: string;
}
/**
 * A tool call that the model made.
 */
export interface Call {
  /**
   * Made by the server, and unique in its run.
   */
  call_id: string;
  tool: string;
  args: {
    [k: string]: unknown;
  };
}
/**
 * The start of a reply that is not whole yet.
 */
export interface Draft {
  turn: number;
  /**
   * That turn's `text` deltas so far, joined. Only the node that drives the run has them: any other gives none.
   */
  text: string;
}
export interface Output {
  /**
   * For the model. It holds `page`.
   */
  text: string;
  /**
   * A verbatim slice of the view's content.
   */
  page: string;
  next_cursor: string | null;
  status_cursor: string;
  change: Change | null;
}
/**
 * One page of a list.
 */
export interface IncidentPage {
  items: Incident[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
/**
 * Something that a supervisor should know, even when the answer claims success.
 */
export interface Incident {
  kind: IncidentKind;
  detail: string;
  count: number;
  /**
   * False once the same call has succeeded.
   */
  active: boolean;
  action_required: boolean;
}
export interface Diff {
  /**
   * As `git diff` prints it.
   */
  patch: string;
  /**
   * The patch is too long to send, and this is its start. `files` is whole.
   */
  truncated: boolean;
  files: FileChange[];
}
export interface FileChange {
  path: string;
  /**
   * Of a renamed file.
   */
  old_path: string | null;
  status: FileStatus;
  additions: number;
  deletions: number;
  binary: boolean;
}
export interface RunsRewindRequest {
  /**
   * Go back to the end of this turn. 0 is before the first. A turn that was taken back can be returned to.
   */
  to_turn: number;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface Rewound {
  run: Run;
  /**
   * Where the run stood. A rewind to this turn undoes this one.
   */
  from_turn: number;
  /**
   * The files that were written or removed, named as in a diff.
   */
  files: string[];
  /**
   * Files that the run changed and that stay as they are, because they were not checkpointed.
   */
  left: string[];
}
export interface RunsMergeRequest {
  /**
   * The branch to merge into. Default: `worktree.target`.
   */
  into?: string | null;
  /**
   * Make one commit of all the changes.
   */
  squash?: boolean | null;
  /**
   * For that commit, or else for a merge commit, which is then made even where a fast-forward would do.
   */
  message?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface Commit {
  /**
   * After a merge, the target's new tip. After a discard, the commit that the branch was at.
   */
  commit: string | null;
  /**
   * After a merge, the branch that it went to.
   */
  target?: string;
  /**
   * Files at ignored paths that a merge did not copy out, because the checkout has others there.
   */
  not_copied?: string[];
}
export interface RunsSyncRequest {
  /**
   * The branch that its work is to go into: the remote's, for a run from a URL. Default: `worktree.target`.
   */
  into?: string | null;
  wait_s?: Seconds | null;
  /**
   * A repeat with the same key starts no second invocation.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface RunsPublishRequest {
  /**
   * The remote's branch. Default: the one that the run was last published to, or else its own branch's name.
   */
  branch?: string | null;
  pull_request?: PullRequest | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface RunsDiscardRequest {
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
/**
 * A run's changes, as git objects.
 */
export interface Pack {
  /**
   * The last commit of its branch. Its changes are those from `worktree.base_sha` to this.
   */
  tip: string;
  /**
   * The last of its commits as they follow on from `repo.sent.head`, without the uncommitted work that was sent.
   * `null` if they cannot be separated from that.
   */
  history: string | null;
  /**
   * A tree of the files that it wrote to ignored paths.
   */
  ignored: string | null;
  /**
   * A git pack, in base64, of all that these and the base have beyond `repo.sent.head`.
   */
  data: string;
}
/**
 * How the server could get at a client's checkout.
 */
export interface Located {
  /**
   * That of the node which answered.
   */
  site: string;
  folder: ServerFolder | null;
  /**
   * What to give as `repo.url`, unless the token may not use the remote. Where `[remotes]` has the same repository
   * by HTTP in place of SSH, or the reverse, it is that URL.
   */
  url: string | null;
}
export interface ServerFolder {
  /**
   * Its `ctime`, in milliseconds since 1970. A copy of a folder has another.
   */
  changed_at_ms: number;
  /**
   * The token or the server has `roots`, and they hold it.
   */
  is_under_roots: boolean;
}
export interface UploadsCreateRequest {
  /**
   * Up to 4 MiB, in base64.
   */
  data: string;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface Upload {
  id: string;
}
/**
 * One page of a list.
 */
export interface TombstonePage {
  items: Tombstone[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
/**
 * What is listed of an evicted run.
 */
export interface Tombstone {
  id: RunId;
  owner: string;
  scope: string;
  handle: string | null;
  alias: string | null;
  agent: string;
  description: string;
  ended_at: string | null;
}
/**
 * One page of a list.
 */
export interface MentionPage {
  items: Mention[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
export interface Mention {
  handle: string;
  action: MentionAction;
  label: string;
  /**
   * The name of its agent.
   */
  agent: string;
  run_id: RunId | null;
}
export interface MentionsSendRequest {
  /**
   * Such as `@explore look at auth`.
   */
  text: string;
  /**
   * Where a new agent works. Default: the server's folder.
   */
  cwd?: string | null;
  /**
   * A new agent's model, unless its file names one.
   */
  model?: string | null;
  /**
   * The caller's conversation so far, for a new agent whose file has `inherit_context`.
   */
  context?: ContextMessage[] | null;
  mode?: MentionMode | null;
  /**
   * A repeat with the same key does nothing more.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface Mentioned {
  action: MentionAction;
  run: Run | null;
  /**
   * With `delegate`: what to tell the caller's model.
   */
  reminder: string | null;
}
/**
 * One page of a list.
 */
export interface NotificationPage {
  items: Notification[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
/**
 * Something that a scope's client should hear. It is kept until it is acknowledged.
 */
export interface Notification {
  id: string;
  kind: NotificationKind;
  owner: string;
  scope: string;
  runs: Run[];
  /**
   * Other runs of the same batch have not ended yet.
   */
  partial: boolean;
  message: LeaderMessage | null;
  at: string;
}
/**
 * A message to a team's calling leader, as its notification has it.
 */
export interface LeaderMessage {
  id: string;
  /**
   * A member's name, or `leader`.
   */
  from: string;
  /**
   * Likewise.
   */
  to: string;
  kind: MessageKind;
  text: string;
  /**
   * How many messages of its chain led to it.
   */
  hop: number;
  at: string;
  team_id: RunId;
}
export interface NotificationsAckRequest {
  /**
   * One that is already gone is passed over.
   */
  ids: string[];
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface Acknowledged {
  /**
   * How many were removed.
   */
  acknowledged: number;
}
/**
 * One page of a list.
 */
export interface OfferedToolPage {
  items: OfferedTool[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
/**
 * A tool, ready to be offered to a model.
 */
export interface OfferedTool {
  name: string;
  description: string;
  /**
   * A JSON Schema of type `object`.
   */
  parameters: {
    [k: string]: unknown;
  };
  /**
   * It starts, stops and writes nothing.
   */
  read_only: boolean;
}
export interface ToolsCallRequest {
  /**
   * As the model gave them. Those that the tool does not know are dropped.
   */
  arguments?: {
    [k: string]: unknown;
  } | null;
  /**
   * Where new agents work. Default: the server's folder.
   */
  cwd?: string | null;
  /**
   * The client passes notifications on to its model, so `run_in_background` defaults to true.
   */
  background?: boolean | null;
  /**
   * The model of a new agent, unless the arguments or its file name one.
   */
  model?: string | null;
  /**
   * The conversation so far. Only an agent with `inherit_context` gets it.
   */
  context?: ContextMessage[] | null;
  /**
   * As in a spawn.
   */
  parent_prompt?: string | null;
  /**
   * As in a spawn.
   */
  ask_tools?: string[] | null;
  wait_s?: Seconds | null;
  /**
   * A repeat with the same key starts, sends and changes nothing more.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface ToolAnswer {
  /**
   * For the model, within a budget of bytes.
   */
  text: string;
  /**
   * The call was refused, or the agent that it ran did not complete.
   */
  is_error: boolean;
  code: Code | null;
  run_id: RunId | null;
  /**
   * The wait was over before the run. A repeat with the same `idempotency_key` waits on.
   */
  pending: boolean;
}
export interface WorkflowsStartRequest {
  /**
   * JavaScript: the body of an async function. At most 512 KiB.
   */
  script?: string | null;
  /**
   * A file in the workspace's `.pi/workflows`, in place of `script`. Its `.js` may be left out.
   */
  name?: string | null;
  /**
   * Any JSON, which the script gets as `args`.
   */
  args?: {
    [k: string]: unknown;
  };
  /**
   * Default: the name, or the start of the script.
   */
  description?: string | null;
  /**
   * The workspace. Default: the server's working folder.
   */
  cwd?: string | null;
  repo?: Repo | null;
  /**
   * Tokens for all its steps together.
   */
  max_tokens?: number | null;
  /**
   * Cost of all its steps together.
   */
  max_cost_usd?: number | null;
  /**
   * A configured webhook, which is told of the workflow's end.
   */
  notify?: string | null;
  wait_s?: Seconds | null;
  /**
   * A repeat with the same key returns the first call's workflow.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
/**
 * A script at work. It is also a run, of the same id.
 */
export interface Workflow {
  id: RunId;
  owner: string;
  scope: string;
  /**
   * The saved script's, if it was started by name.
   */
  name: string | null;
  description: string;
  cwd: string;
  phase: Phase;
  outcome: Outcome | null;
  /**
   * What the script returned.
   */
  result: {
    [k: string]: unknown;
  };
  error: RunError | null;
  /**
   * The title of the script's latest `phase()`.
   */
  current_phase: string | null;
  /**
   * In the order in which they were first started.
   */
  steps: WorkflowStep[];
  /**
   * What the script has logged since it was last started or retried.
   */
  log: string[];
  usage: Usage;
  /**
   * 1 at the start, and one more for each retry.
   */
  invocation: number;
  created_at: string;
  ended_at: string | null;
}
/**
 * One `agent` call of a script.
 */
export interface WorkflowStep {
  /**
   * Stands for the call's arguments and their occurrence number, so a retry keeps it.
   */
  key: string;
  label: string | null;
  /**
   * The title that the call or the latest `phase()` gave it.
   */
  phase: string | null;
  description: string;
  run_id: RunId | null;
  outcome: Outcome | null;
  error: RunError | null;
  result_preview: string | null;
}
/**
 * One page of a list that the event stream keeps current.
 */
export interface WorkflowLivePage {
  items: Workflow[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  /**
   * Pass it as `after` to an event stream, to continue exactly where this page stood.
   */
  event_cursor: string;
  minItems?: 0;
}
export interface WorkflowsRetryRequest {
  /**
   * Replaces the workflow's budget, up to the server's.
   */
  max_tokens?: number | null;
  /**
   * Replaces the workflow's budget, up to the server's.
   */
  max_cost_usd?: number | null;
  wait_s?: Seconds | null;
  /**
   * A repeat with the same key starts no second retry.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface TeamsCreateRequest {
  /**
   * Default: `team`.
   */
  name?: string | null;
  /**
   * Where its runs work. Default: the leader's `cwd`, else the server's working folder.
   */
  cwd?: string | null;
  repo?: Repo | null;
  leader?: Spawn | null;
  /**
   * For all its runs together.
   */
  max_tokens?: number | null;
  /**
   * For all its runs together.
   */
  max_cost_usd?: number | null;
  /**
   * A repeat with the same key returns the first call's team.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
/**
 * A leader and its teammates.
 */
export interface Team {
  id: RunId;
  name: string;
  owner: string;
  scope: string;
  cwd: string;
  /**
   * False once it has ended.
   */
  active: boolean;
  /**
   * No mail is delivered until the caller sends a message.
   */
  paused: boolean;
  leader_run_id: RunId | null;
  members: Member[];
  tasks: Task[];
  /**
   * The latest, oldest first.
   */
  messages: TeamMessage[];
  board: NoteSummary[];
  usage: Usage;
  created_at: string;
}
export interface Member {
  name: string;
  run_id: RunId;
  role: string | null;
  relation: Relation;
  model: string;
  status: MemberStatus;
  joined_at: string;
}
export interface Task {
  /**
   * `t1`, `t2` and so on.
   */
  task_id: string;
  title: string;
  /**
   * A member's name, or `leader`.
   */
  assignee: string | null;
  status: TaskStatus;
  note: string | null;
}
export interface TeamMessage {
  id: string;
  /**
   * A member's name, or `leader`.
   */
  from: string;
  /**
   * Likewise.
   */
  to: string;
  kind: MessageKind;
  text: string;
  /**
   * How many messages of its chain led to it.
   */
  hop: number;
  at: string;
}
export interface NoteSummary {
  key: string;
  /**
   * Who wrote it last.
   */
  author: string;
  updated_at: string;
  /**
   * The start of its first line that is not blank.
   */
  preview: string;
}
/**
 * One page of a list.
 */
export interface TeamPage {
  items: Team[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
export interface TeamsSpawnRequest {
  /**
   * Unique in the team, whatever the letter case. `leader` is taken.
   */
  name: string;
  /**
   * What it starts on.
   */
  task: string;
  relation?: Relation | null;
  /**
   * A few words for the roster.
   */
  role?: string | null;
  /**
   * A system prompt in place of the agent's.
   */
  persona?: string | null;
  /**
   * Default: `general-purpose`.
   */
  agent?: string | null;
  /**
   * The program that drives it. Default: the server's own loop. The agent file outranks it.
   */
  runner?: string | null;
  /**
   * Default: the leader's. The agent file outranks it.
   */
  model?: string | null;
  thinking?: Thinking | null;
  isolation?: Isolation | null;
  /**
   * A repeat with the same key returns the first call's member.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface TeamsRelationRequest {
  relation: Relation;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface TeamsSendRequest {
  /**
   * A name in any letter case, or a run id.
   */
  to: string;
  message: string;
  /**
   * A repeat with the same key sends no second message.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface TeamsAddTaskRequest {
  /**
   * It must be given, and not be blank.
   */
  title?: string | null;
  /**
   * A member, or `leader`.
   */
  assignee?: string | null;
  status?: TaskStatus | null;
  note?: string | null;
  /**
   * A repeat with the same key adds no second task.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface TeamsUpdateTaskRequest {
  title?: string | null;
  /**
   * A member, or `leader`. Blank is nobody.
   */
  assignee?: string | null;
  status?: TaskStatus | null;
  /**
   * Blank removes it.
   */
  note?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
/**
 * One page of a list.
 */
export interface NoteSummaryPage {
  items: NoteSummary[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
export interface Note {
  key: string;
  /**
   * Who wrote it last.
   */
  author: string;
  updated_at: string;
  /**
   * The start of its first line that is not blank.
   */
  preview: string;
  text: string;
}
export interface TeamsPutNoteRequest {
  text: string;
  /**
   * On the leader's pad in place of the board.
   */
  private?: boolean | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
/**
 * One page of a list.
 */
export interface EventPage {
  items: Event[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
export interface RunCreatedEvent {
  run: Run;
  type: 'run.created';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface RunStartedEvent {
  run: Run;
  type: 'run.started';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * A node took the run over from one that lost its lease.
 */
export interface RunRecoveredEvent {
  run: Run;
  type: 'run.recovered';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * Any other change of phase, health, pending calls, plan or eviction.
 */
export interface RunUpdatedEvent {
  run: Run;
  type: 'run.updated';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * The last `run.*` event of an invocation.
 */
export interface RunFinishedEvent {
  run: RunResult;
  type: 'run.finished';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * Output as it arrives. It is not stored. `offset` counts the characters of its kind that came before it in the
 * turn, and starts again at 0 when a model call is retried.
 */
export interface RunDeltaEvent {
  kind: DeltaKind;
  text: string;
  turn: number;
  offset: number;
  type: 'run.delta';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * A whole reply, which replaces its turn's deltas. Turns count over the run's lifetime.
 */
export interface RunMessageEvent {
  turn: number;
  text: string;
  calls: Call[];
  type: 'run.message';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface RunToolStartedEvent {
  call_id: string;
  tool: string;
  args: {
    [k: string]: unknown;
  };
  type: 'run.tool_started';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface RunToolFinishedEvent {
  call_id: string;
  tool: string;
  is_error: boolean;
  preview: string;
  /**
   * What an `edit` or a `write` has changed, as a unified diff. It is left out for any other call.
   */
  patch?: string;
  type: 'run.tool_finished';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * The strictest verdict of the hooks that checked a call or, with no `call_id`, an answer.
 */
export interface RunHookEvent {
  event: HookEvent;
  call_id: string | null;
  decision: HookDecision;
  message: string;
  type: 'run.hook';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * The gate's verdict on an answer, with the end of its output.
 */
export interface RunGateEvent {
  passed: boolean;
  output: string;
  type: 'run.gate';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * A call, a hook or a gate of this turn has changed files, which `runs.diff` shows.
 */
export interface RunFilesChangedEvent {
  turn: number;
  type: 'run.files_changed';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * Follows every model call.
 */
export interface RunUsageEvent {
  usage: Usage;
  turns: number;
  tool_uses: number;
  context_percent: number | null;
  context: ContextSize | null;
  type: 'run.usage';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * A message was accepted.
 */
export interface RunSteeredEvent {
  message: string;
  type: 'run.steered';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * Attempt number `attempt` failed, and the next comes after `delay_s`.
 */
export interface RunRetryingEvent {
  attempt: number;
  delay_s: Seconds;
  error: string;
  type: 'run.retrying';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface RunCompactedEvent {
  reason: CompactionReason;
  tokens_before: number;
  type: 'run.compacted';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * An incident was opened, repeated or cleared.
 */
export interface RunIncidentEvent {
  incident: Incident;
  type: 'run.incident';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * A run and those under it were deleted, with their own events. A scope keeps its latest 1,000 of these.
 */
export interface RunsPurgedEvent {
  run_ids: RunId[];
  type: 'runs.purged';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface ScheduleCreatedEvent {
  schedule: Schedule;
  type: 'schedule.created';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface Schedule {
  id: string;
  owner: string;
  scope: string;
  name: string;
  /**
   * When it fires, as it was written.
   */
  schedule: string;
  kind: ScheduleKind;
  timezone: string;
  spawn: Spawn | null;
  workflow: StartWorkflow | null;
  overlap: Overlap;
  enabled: boolean;
  /**
   * The webhook that is told of each run's end.
   */
  notify: string | null;
  /**
   * `null` while it is disabled, and when no time is left.
   */
  next_run: string | null;
  /**
   * When it last started a run, or tried to.
   */
  last_run: string | null;
  last_run_id: RunId | null;
  last_status: ScheduleStatus | null;
  last_error: RunError | null;
  /**
   * The runs that it has started, triggered ones included.
   */
  run_count: number;
  /**
   * Only nodes of this site fire it. Empty when its work has a `repo`, since any node can.
   */
  site: string;
  created_at: string;
}
export interface StartWorkflow {
  /**
   * JavaScript: the body of an async function. At most 512 KiB.
   */
  script?: string | null;
  /**
   * A file in the workspace's `.pi/workflows`, in place of `script`. Its `.js` may be left out.
   */
  name?: string | null;
  /**
   * Any JSON, which the script gets as `args`.
   */
  args?: {
    [k: string]: unknown;
  };
  /**
   * Default: the name, or the start of the script.
   */
  description?: string | null;
  /**
   * The workspace. Default: the server's working folder.
   */
  cwd?: string | null;
  repo?: Repo | null;
  /**
   * Tokens for all its steps together.
   */
  max_tokens?: number | null;
  /**
   * Cost of all its steps together.
   */
  max_cost_usd?: number | null;
  /**
   * A configured webhook, which is told of the workflow's end.
   */
  notify?: string | null;
  wait_s?: Seconds | null;
  /**
   * A repeat with the same key returns the first call's workflow.
   */
  idempotency_key?: string | null;
}
/**
 * A call changed it, or the revocation of its token disabled it.
 */
export interface ScheduleUpdatedEvent {
  schedule: Schedule;
  type: 'schedule.updated';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface ScheduleDeletedEvent {
  schedule: Schedule;
  type: 'schedule.deleted';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * It started the run `last_run_id`.
 */
export interface ScheduleFiredEvent {
  schedule: Schedule;
  type: 'schedule.fired';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * A time passed while its last run was live.
 */
export interface ScheduleSkippedEvent {
  schedule: Schedule;
  type: 'schedule.skipped';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * Its run could not be started, and `last_error` says why.
 */
export interface ScheduleFailedEvent {
  schedule: Schedule;
  type: 'schedule.failed';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * Its last run ended.
 */
export interface ScheduleFinishedEvent {
  schedule: Schedule;
  type: 'schedule.finished';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface WorkflowStepStartedEvent {
  step: WorkflowStep;
  type: 'workflow.step_started';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * A step has ended, or was refused.
 */
export interface WorkflowStepFinishedEvent {
  step: WorkflowStep;
  type: 'workflow.step_finished';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface WorkflowPhaseEvent {
  title: string;
  type: 'workflow.phase';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface WorkflowLogEvent {
  text: string;
  type: 'workflow.log';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface TeamCreatedEvent {
  team_id: RunId;
  name: string;
  type: 'team.created';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface TeamLeaderJoinedEvent {
  leader_run_id: RunId;
  type: 'team.leader_joined';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface TeamMemberJoinedEvent {
  member: Member;
  type: 'team.member_joined';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * Its relation changed, or an invocation of it began or ended.
 */
export interface TeamMemberUpdatedEvent {
  member: Member;
  type: 'team.member_updated';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface TeamMemberDismissedEvent {
  member: Member;
  type: 'team.member_dismissed';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface TeamMessageEvent {
  message: TeamMessage;
  type: 'team.message';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface TeamTaskAddedEvent {
  task: Task;
  type: 'team.task_added';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface TeamTaskUpdatedEvent {
  task: Task;
  type: 'team.task_updated';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
/**
 * On the board. Pads have no events.
 */
export interface TeamNoteWrittenEvent {
  note: Note;
  type: 'team.note_written';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface TeamNoteDeletedEvent {
  note: NoteSummary;
  type: 'team.note_deleted';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface TeamPausedEvent {
  team_id: RunId;
  type: 'team.paused';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface TeamResumedEvent {
  team_id: RunId;
  type: 'team.resumed';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface TeamEndedEvent {
  team_id: RunId;
  type: 'team.ended';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface NotificationEvent {
  notification: Notification;
  type: 'notification';
  /**
   * Opaque, and valid on any stream of any node. A `run.delta` has none.
   */
  id: string | null;
  at: string;
  scope: string;
  run_id: RunId | null;
}
export interface AgentList {
  items: Agent[];
  problems: AgentProblem[];
  minItems?: 0;
}
export interface Agent {
  name: string;
  display_name: string;
  description: string | null;
  color: string | null;
  /**
   * As written in the file.
   */
  model: string | null;
  /**
   * It is left out when the file names none.
   */
  runner?: string;
  /**
   * The names that the model is offered.
   */
  tools: string[];
  source: AgentSource;
  path: string | null;
  warnings: string[];
}
/**
 * An agent file that cannot be understood.
 */
export interface AgentProblem {
  path: string;
  message: string;
}
export interface AgentDetail {
  name: string;
  display_name: string;
  description: string | null;
  color: string | null;
  /**
   * As written in the file.
   */
  model: string | null;
  /**
   * It is left out when the file names none.
   */
  runner?: string;
  /**
   * The names that the model is offered.
   */
  tools: string[];
  source: AgentSource;
  path: string | null;
  warnings: string[];
  /**
   * The file's body.
   */
  system_prompt: string;
}
export interface AgentsPutRequest {
  /**
   * The project to write it in. Default: the server's own agents, which only an admin may change.
   */
  cwd?: string | null;
  /**
   * The whole file.
   */
  markdown: string;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface DeletedAgent {
  name: string;
  /**
   * The file that was removed.
   */
  path: string;
}
/**
 * One page of a list.
 */
export interface ModelPage {
  items: Model[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
export interface Model {
  /**
   * `provider/id`.
   */
  id: string;
  provider: string;
  aliases: string[];
  context_window: number;
  price: Price | null;
  /**
   * Runs use it unless they ask for another.
   */
  default: boolean;
}
/**
 * US dollars per million tokens.
 */
export interface Price {
  input: number;
  output: number;
  /**
   * Default: the price of `input`.
   */
  cache_read: number | null;
  /**
   * Default: the price of `input`.
   */
  cache_write: number | null;
}
/**
 * One page of a list.
 */
export interface RunnerPage {
  items: Runner[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
/**
 * A program that speaks the Agent Client Protocol, as the answering node finds it.
 */
export interface Runner {
  name: string;
  /**
   * It is installed, and has a way to reach a model.
   */
  ready: boolean;
  /**
   * Why it is not ready.
   */
  problem: string | null;
  /**
   * What would make it ready.
   */
  fix: string | null;
  command: string;
  /**
   * The `api` of each provider whose models it can use through the server's gateway.
   */
  protocols: string[];
  /**
   * With any other model, it uses its own sign-in.
   */
  own_sign_in: boolean;
  /**
   * What one of its runs counts for against `limits.max_runner_memory_mib`.
   */
  memory_mib: number;
}
/**
 * One page of a list.
 */
export interface UsageRowPage {
  items: UsageRow[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
export interface UsageRow {
  key: string;
  usage: Usage;
  /**
   * The cost of those calls whose price is known: a lower bound where `usage.cost_usd` is `null`.
   */
  known_cost_usd: number;
}
export interface SchedulesCreateRequest {
  /**
   * A cron pattern (`0 9 * * MON-FRI`, `@daily`), an interval (`1h30m`) or one time (`+10m`, `2031-05-01T09:00`).
   */
  schedule: string;
  spawn?: Spawn | null;
  workflow?: StartWorkflow | null;
  /**
   * Unique in the scope. Default: the start of the work's description.
   */
  name?: string | null;
  /**
   * An IANA name, such as `Europe/Paris`. Default: `UTC`.
   */
  timezone?: string | null;
  overlap?: Overlap | null;
  /**
   * Default: true.
   */
  enabled?: boolean | null;
  /**
   * A configured webhook, which is told of each run's end.
   */
  notify?: string | null;
  /**
   * A repeat with the same key returns the first call's schedule.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
/**
 * One page of a list.
 */
export interface SchedulePage {
  items: Schedule[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
export interface SchedulePreview {
  kind: ScheduleKind;
  /**
   * Earliest first.
   */
  times: string[];
}
export interface SchedulesUpdateRequest {
  /**
   * A new interval or delay counts from now.
   */
  schedule?: string | null;
  spawn?: Spawn | null;
  workflow?: StartWorkflow | null;
  name?: string | null;
  timezone?: string | null;
  overlap?: Overlap | null;
  /**
   * Times that pass while it is disabled are not made up for.
   */
  enabled?: boolean | null;
  /**
   * An empty name removes the webhook.
   */
  notify?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
/**
 * One page of a list.
 */
export interface RunPage {
  items: Run[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
export interface SchedulesTriggerRequest {
  /**
   * A repeat with the same key returns the first call's run.
   */
  idempotency_key?: string | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface TokensCreateRequest {
  role?: Role | null;
  /**
   * The folders that it may work under. A member needs at least one.
   */
  roots?: string[] | null;
  /**
   * A cap on what its runs spend in one UTC day.
   */
  max_cost_usd_per_day?: number | null;
  /**
   * From then on it counts as revoked. Default: never.
   */
  expires_at?: string | null;
  expires_in_s?: Seconds | null;
  author?: Author | null;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface Author {
  name: string;
  email: string;
}
export interface CreatedToken {
  id: string;
  owner: string;
  role: Role;
  roots: string[];
  max_cost_usd_per_day: number | null;
  created_at: string;
  revoked_at: string | null;
  expires_at: string | null;
  author: Author | null;
  /**
   * The secret. It is shown only here.
   */
  token: string;
}
/**
 * One page of a list.
 */
export interface TokenPage {
  items: Token[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
export interface Token {
  id: string;
  owner: string;
  role: Role;
  roots: string[];
  max_cost_usd_per_day: number | null;
  created_at: string;
  revoked_at: string | null;
  expires_at: string | null;
  author: Author | null;
}
export interface SignInsCreateRequest {
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface SignIn {
  /**
   * The dashboard signs in with it, once, at `/#code=CODE`.
   */
  code: string;
  expires_at: string;
}
export interface MarkdownParseRequest {
  /**
   * At most 500, of 1 MiB together.
   */
  texts: string[];
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
export interface ParsedMarkdown {
  /**
   * The nodes of each text, in reading order.
   */
  documents: MarkdownNode[][];
}
export interface MarkdownNode {
  kind: MarkdownKind;
  /**
   * From 0. A node is inside the latest one before it that is less deep.
   */
  depth: number;
  /**
   * Of `text` and `code`.
   */
  text: string | null;
  /**
   * Of a link: an `http`, `https` or `mailto` address.
   */
  href: string | null;
  /**
   * The first number of a numbered list.
   */
  start: number | null;
}
/**
 * One page of a list.
 */
export interface NodePage {
  items: Node[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
/**
 * A server process that holds a lease.
 */
export interface Node {
  id: string;
  /**
   * Nodes of one site see the same files.
   */
  site: string;
  version: string;
  /**
   * The number of runs that it drives.
   */
  running: number;
  seen_at: string;
}
/**
 * One page of a list.
 */
export interface CheckPage {
  items: Check[];
  /**
   * Pass it as `cursor` to get the next page. `null` on the last.
   */
  next_cursor: string | null;
  minItems?: 0;
}
export interface Check {
  topic: CheckTopic;
  status: CheckStatus;
  /**
   * What was found.
   */
  detail: string;
  /**
   * What to do about it. `null` when it is `ok`.
   */
  fix: string | null;
}
export interface ChecksModelRequest {
  /**
   * `provider/id`, an alias, or a part of an id.
   */
  model: string;
  /**
   * A namespace of the token's owner, such as one project in an editor. Default: `default`.
   */
  scope?: string | null;
  /**
   * Reach every scope.
   */
  all?: boolean | null;
  /**
   * The owner to act for. Only an admin may name another than its own.
   */
  owner?: string | null;
}
/**
 * A refusal: the body of an `application/problem+json` answer, and the `data` of a JSON-RPC error.
 */
export interface Problem {
  /**
   * The HTTP status.
   */
  status: number;
  code: Code;
  title: string;
  /**
   * The cause, and the way out.
   */
  detail: string;
}
