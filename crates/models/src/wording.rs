//! How providers and gateways word their errors. They often pass on another server's words under a status of their own.

/// Error codes, and phrases in lower case in which `*` stands for any text.
pub(super) struct Wording {
    codes: &'static [&'static str],
    phrases: &'static [&'static str],
}

/// The request is larger than the model, or a gateway, will ever take.
pub(super) const OVERFLOW: Wording = Wording {
    codes: &[
        "context_length_exceeded",
        "context_window_exceeded",
        "exceed_context_size_error",
        "max_prompt_tokens_exceeded",
        "request_too_large",
    ],
    phrases: &[
        "prompt is too long",
        "prompt too long",
        "input is too long",
        "input too long",
        "too long for*model",
        "too large for*model",
        "maximum context",
        "maximum model length",
        "maximum prompt length",
        "maximum*input length",
        "exceed*context length",
        "exceed*context window",
        "exceed*context limit",
        "exceed*context size",
        "exceed*max_model_len",
        "context length*exceed",
        "context window*exceed",
        "context size*exceed",
        "than*context length",
        "context length is only",
        "context length of only",
        "configured context size is",
        "contextwindowexceeded",
        "reduce the length of the messages",
        "input token count*exceeds the maximum",
        "exceeded model token limit",
        "prompt exceeds max length",
        "prompt 超长",
        "range of input length should be",
        "tokens in request more than max tokens allowed",
        "`inputs` tokens + `max_new_tokens` must be",
        "`inputs` must have less than",
        "request entity too large",
        "payload too large",
        "body exceeds*bytes",
        // OpenAI's 429 for one request that is larger than a whole minute's allowance.
        "request too large for*must be reduced",
    ],
};

/// These mean an overflow too, unless the error is also about a rate.
pub(super) const TOO_MANY_TOKENS: Wording = Wording {
    codes: &[],
    phrases: &[
        "too many tokens",
        "too many input tokens",
        "too many total text bytes",
        "token limit exceeded",
        "token count*exceed",
        "input tokens*exceed",
        "prompt tokens*exceed",
        "input length*exceed",
        "prompt length*exceed",
        "tokens*exceeds the limit of",
        "total*tokens*exceed",
        "exceeds the maximum number of tokens",
    ],
};

/// An allowance is used up, and will not return within minutes.
pub(super) const SPENT: Wording = Wording {
    codes: &[
        "insufficient_quota",
        "billing_not_active",
        "billing_error",
        "credit_balance_exhausted",
        "_spend_limit_exceeded",
        "_spend_limit_reached",
        "budget_exceeded",
        "usage_limit_exceeded",
        "usage_limit_reached",
        "usage_not_included",
        "usagelimiterror",
        "exceeded_current_quota_error",
    ],
    phrases: &["insufficient balance", "monthly usage limit", "free-models-per-day"],
};

/// A rate limit or an overload, under whichever status.
pub(super) const BUSY: Wording = Wording {
    codes: &[
        "in_flight_budget_exhausted",
        "rate_limit_error",
        "rate_limit_exceeded",
        "overloaded_error",
        "server_is_overloaded",
        "server_busy",
        "slow_down",
        "capacity_exceeded",
        "resource_exhausted",
        "throttlingexception",
    ],
    phrases: &[
        "in-flight requests",
        "rate limit",
        "rate-limit",
        "ratelimit",
        "too many requests",
        "too many concurrent",
        "tokens per min",
        "please wait before trying again",
        "throttl",
        "overloaded",
        "at capacity",
        "capacity exceeded",
        "high demand",
        "server*busy",
        "temporarily unavailable",
    ],
};

/// Ollama, llama.cpp and vLLM refuse an image for a blind model without calling it one.
pub(super) const IMAGES: Wording =
    Wording { codes: &[], phrases: &["image", "multimodal", "multi-modal", "support*vision", "vision*support"] };

impl Wording {
    /// Both are in lower case. A code counts as the end of a longer one too, and inside the message.
    pub fn fits(&self, codes: &[String], message: &str) -> bool {
        let is_given = |known: &&str| codes.iter().any(|code| code.ends_with(known)) || message.contains(known);
        let is_said = |phrase: &&str| {
            phrase.split('*').try_fold(message, |rest, words| Some(rest.split_once(words)?.1)).is_some()
        };
        self.codes.iter().any(is_given) || self.phrases.iter().any(is_said)
    }
}
