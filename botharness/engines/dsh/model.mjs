// The model behind the runtime: its provider, the bound on its input, and a watch on each request.

const KEY_VARIABLE = 'BOTHARNESS_MODEL_KEY'
const DROPPED = 'Older messages were dropped to make room, and no summary of them could be made.'
const JSON_ESCAPE = /\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][\da-f]{2})|\\./gi

/** Mount the provider and compaction for `settings`, and return the provider's name. */
export async function mountModel(ctx, settings, watcher) {
  const provider = await mountProvider(ctx, settings)
  await mountCompaction(ctx, settings)
  ctx.on('llm/stream', (request, next) => watched(ctx.sessions.get(request.sessionId), next, settings, watcher))
  return provider
}

async function mountProvider(ctx, { api, base_url, models, context_tokens, max_output_tokens, retries, request_timeout }) {
  const route = {
    apiKeyEnv: KEY_VARIABLE,
    ...(base_url && { baseURL: base_url }),
    models: models.map((id) => ({ id, contextWindow: context_tokens, maxTokens: max_output_tokens })),
    retryPolicy: { mode: 'normal', maxRetries: retries },
    // Later than our own deadline, which a server cannot put off by trickling.
    streamIdleTimeoutMs: request_timeout * 2000,
  }
  if (api === 'messages') {
    await ctx.plugin(await ctx.loader.import('@deepseek-ai/dsh-llm-deepseek-api-key'), route)
    return 'deepseek-official'
  }
  const providers = { botharness: { ...route, api: 'openai-completions' } }
  await ctx.plugin(await ctx.loader.import('@deepseek-ai/dsh-llm-pi-ai'), { providers })
  return 'botharness'
}

async function mountCompaction(ctx, { context_tokens }) {
  const { BasicCompactionEngine } = await ctx.loader.import('@deepseek-ai/dsh-compaction-basic')

  // When the summary fails, the stock engine goes on with the whole history, which would then grow without bound.
  class BoundedCompaction extends BasicCompactionEngine {
    async summarize(input, agent, signal) {
      try {
        return await super.summarize(input, agent, signal)
      } catch (error) {
        if (signal?.aborted) throw error
        const { provider, model } = agent.options
        const latest = input.messages.findLast(({ source }) => source?.lastItem)?.content[0].text
        const text = latest ? `${DROPPED} The last input among them began:\n${latest.slice(0, 2000)}` : DROPPED
        return { summary: [{ type: 'text', text: text.toWellFormed() }], provider, model }
      }
    }
  }

  const share = (divisor) => Math.floor(context_tokens / divisor)
  await ctx.plugin(BoundedCompaction, { headroomTokens: share(4), maxTokens: share(16) })
}

// Every request passes here: a step's, a subagent's and a summary's.
async function* watched(session, next, { request_timeout }, watcher) {
  const deadline = setTimeout(() => watcher.timedOut(session), request_timeout * 1000)
  let usage
  try {
    for await (const chunk of next()) {
      if (chunk.type === 'usage') usage = chunk.usage
      if (chunk.type === 'block-end') yield { ...chunk, block: wellFormed(chunk.block) }
      else yield chunk.reason?.failure ? amended(chunk) : chunk
    }
  } finally {
    clearTimeout(deadline)
    const { inputTokens = 0, cacheReadTokens = 0, cacheWriteTokens = 0, outputTokens = 0 } = usage ?? {}
    const input = inputTokens + cacheReadTokens + cacheWriteTokens
    if (input + outputTokens) watcher.used(session, { input_tokens: input, output_tokens: outputTokens })
  }
}

// Half a surrogate pair would stay in the history, and a strict server would refuse every later request.
function wellFormed(block) {
  const mended = { ...block }
  if (block.text) mended.text = block.text.toWellFormed()
  if (block.arguments) {
    mended.arguments = block.arguments.toWellFormed().replace(JSON_ESCAPE, (all, half) => (half ? '\ufffd' : all))
  }
  return mended
}

function amended(chunk) {
  const { failure } = chunk.reason
  // Servers quote a key that they refuse, whole or in part, and DSH writes failures to its log.
  const key = process.env[KEY_VARIABLE]
  const said = key.length < 5 ? failure.message : failure.message.replaceAll(key, '[credential hidden]')
  const message = failure.code === 'AUTH' ? 'The key was refused' : said
  // Models often end a turn with no words. DSH would retry that, but not a code that it does not know.
  let code = failure.code === 'EMPTY_RESPONSE' ? 'SILENT' : failure.code
  if (code === 'MALFORMED_RESPONSE' && message.includes('tool input is invalid JSON')) code = 'BAD_CALL'
  return { ...chunk, reason: { ...chunk.reason, failure: { ...failure, code, message } } }
}
