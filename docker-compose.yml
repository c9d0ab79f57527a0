# Postgres and two nodes that share nothing else, for runs that start from a URL.
# docs/operations.md shows how to make the .env file that this needs.
x-node: &node
  build: .
  restart: unless-stopped
  # Longer than cluster.drain_s, so that a node can hand its runs back.
  stop_grace_period: 40s
  depends_on:
    postgres:
      condition: service_healthy
  environment:
    DATABASE_URL: postgres://subagentd:${POSTGRES_PASSWORD:?set it in .env, to the output of openssl rand -hex 32}@postgres/subagentd
    SUBAGENTD_TOKEN: ${SUBAGENTD_TOKEN:?set it in .env, to the output of openssl rand -hex 32}
    SUBAGENTD_ROOTS: /workspace
    # These are passed on when they are set.
    SUBAGENTD_REMOTES__WORK__URL:
    SUBAGENTD_REMOTES__WORK__TOKEN_ENV:
    FORGE_TOKEN:
    SUBAGENTD_DEFAULT_MODEL:
    ANTHROPIC_API_KEY:
    ANTHROPIC_AUTH_TOKEN:
    ANTHROPIC_BASE_URL:
    ANTHROPIC_CUSTOM_HEADERS:
    ANTHROPIC_WORKSPACE_ID:
    OPENAI_API_KEY:
    OPENAI_BASE_URL:
    OPENROUTER_API_KEY:
    OPENROUTER_BASE_URL:
    GEMINI_API_KEY:
    GEMINI_BASE_URL:
    GOOGLE_API_KEY:
    DEEPSEEK_API_KEY:
    XAI_API_KEY:
    MISTRAL_API_KEY:
    GROQ_API_KEY:
    OLLAMA_HOST:

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: subagentd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, to the output of openssl rand -hex 32}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the image's set-up server answers on the socket before the real one is up.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=subagentd"]
      interval: 2s
      retries: 30

  node-1:
    <<: *node
    ports: ["127.0.0.1:7411:7411"]

  node-2:
    <<: *node
    ports: ["127.0.0.1:7412:7411"]

volumes:
  database:
