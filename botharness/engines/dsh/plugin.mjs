// The runtime's side of DshEngine. It runs one turn of a Session when told to, and asks Python for the rest.
//
// DSH's inbox drops messages on a cancel, a shutdown or a crash, so no input ever waits in it: each step
// fetches its own. That also leaves nothing that could prolong a turn which a tool has ended.
//
//   from Python, as notifications: configure, play, cancel
//   to Python, as requests:        ready, step, tool, subagent, used, said, ended (see messages.py)

import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'

import { mountModel } from './model.mjs'

export const name = 'botharness'
export const inject = ['agents', 'llm', 'sessions', 'sessionPersistence', 'systemPrompt', 'tools']

const CUT_OFF = 'This call was cut off, and its outcome is unknown. Check before you repeat it.'
const LOCK_WAIT_MS = 10_000

const blocks = (text) => [{ type: 'text', text }]
const textOf = (content) => content.flatMap((block) => (block.type === 'text' ? [block.text] : [])).join('')
const userMessage = (text, lastItem = null) => ({
  id: randomUUID(),
  role: 'user',
  source: { kind: 'user', lastItem },
  content: blocks(text),
})

export async function apply(ctx) {
  // The runtime's packages are inside its executable, where only its loader finds them.
  const { JsonRpcLineTransport } = await ctx.loader.import('@deepseek-ai/dsh-sdk-protocol')
  const wire = new JsonRpcLineTransport(process.stdin, process.stdout)
  const turns = new Map() // Session id -> the turn that it is running
  const warm = new Map() // Session id -> an idle Session that is still open, longest idle first
  const closing = new Map() // Session id -> its release, while that is under way
  const silent = new Set() // Subagents that ended with no words, which DSH counts as a failure
  const configured = Promise.withResolvers()

  // Subagents need this service. The stock one would tell the model of a folder that no tool of ours uses.
  ctx.provide('workingDirectory', { ensure: async () => process.cwd(), set: async () => {} })

  const turnOf = (session) => turns.get(session.header.parentSession ?? session.id)
  const ask = (session, method, params, signal) => {
    const { parentSession } = session.header
    const who = { session_id: parentSession ?? session.id, subagent_id: parentSession ? session.id : null }
    return wire.request(method, { ...who, ...params }, signal)
  }

  function equip(scope, { prompt, tools }) {
    scope.systemPrompt.section({ name: 'botharness', order: 0, text: prompt, complete: true, interpolate: false })
    for (const { delegates, ...tool } of tools) {
      scope.tools.register({
        ...tool,
        output: { schema: { type: 'string' }, render: (_, text) => blocks(text) },
        isConcurrencySafe: () => delegates,
        async execute(args, exec) {
          const call = { name: tool.name, arguments: JSON.stringify(args) }
          const result = await ask(exec.agent.session, 'tool', call, exec.signal).catch(() => {
            throw new Error(CUT_OFF)
          })
          if (result.ends_turn) exec.concludeTurn()
          return result.task ? delegate(result.task, exec) : result.text
        },
      })
    }
  }

  // The call stays open until the subagent rests, so no subagent outlives its turn or wakes its parent.
  async function delegate({ label, prompt }, { agent: parent, signal }) {
    const child = await ctx.get('subagents').startActivation({
      provider: 'spawn',
      delivery: 'caller',
      label,
      request: { parent, prompt: blocks(prompt) },
      signal,
    })
    const announce = (running) => ask(parent.session, 'subagent', { subagent_id: child.childId, label, running })
    const stop = () => child.dispose().catch(console.error)
    signal.addEventListener('abort', stop)
    if (signal.aborted) stop()
    await announce(true)
    try {
      const { stopReason, output } = await child.result
      if (silent.delete(child.childId)) return 'The subagent finished, and gave no answer.'
      if (stopReason !== 'completed') throw new Error(`The subagent did not finish (${stopReason}).`)
      return textOf(output)
    } finally {
      signal.removeEventListener('abort', stop)
      await announce(false)
    }
  }

  ctx.on('agent/created', ({ agent }) => {
    if (agent.session.header.parentSession) equip(agent.ctx, turnOf(agent.session).spec.subagent)
  })

  ctx.on('agent/pre-step', async ({ agent: { session }, signal }, next) => {
    const decision = await next()
    if (session.header.parentSession) {
      await ask(session, 'step', {}, signal)
      return decision
    }
    const turn = turnOf(session)
    const { compacted, open } = turn
    turn.compacted = false
    const input = await ask(session, 'step', { compacted, last_item: open.lastItem }, signal)
    return { kind: 'enter', messages: input.text ? [userMessage(input.text, input.last_item)] : [] }
  })

  ctx.on('session/event', (session, { type, data }) => {
    const endedSilently = type === 'turn/end' && data.reason.error?.code === 'SILENT'
    if (endedSilently && session.header.parentSession) silent.add(session.id)
    const turn = turns.get(session.id)
    if (!turn?.open) return
    if (type === 'user/message') turn.open.lastItem = data.source.lastItem ?? turn.open.lastItem
    if (type === 'compaction/summary') turn.compacted = true
    if (type === 'turn/end') turn.reason = data.reason
    if (type === 'assistant/message') ask(session, 'said', { text: textOf(data.message.content) })
  })

  async function openSession(sessionId, spec) {
    const kept = warm.get(sessionId)
    warm.delete(sessionId)
    if (kept?.spec === JSON.stringify(spec)) return kept
    await (kept?.handle.dispose() ?? closing.get(sessionId))
    // DSH stores neither prompt nor tools: a resume that left them out would get its defaults.
    const options = {
      agentOptions: { provider: (await configured.promise).provider, model: spec.model },
      setup: (scope) => equip(scope, spec.main),
    }
    const handle = await resumeOrCreate(sessionId, options)
    handle.agent.inbox.clear()
    const entered = handle.agent.session.snapshotEvents().findLast(({ data }) => data.source?.lastItem)
    return { handle, spec: JSON.stringify(spec), lastItem: entered?.data.source.lastItem ?? null }
  }

  async function resumeOrCreate(sessionId, options) {
    for (const deadline = Date.now() + LOCK_WAIT_MS; ; await sleep(50)) {
      try {
        return await ctx.agents.resume({ resumeSessionId: sessionId, ...options })
      } catch (error) {
        if (error.name === 'SessionPersistenceNotFoundError') return ctx.agents.create({ sessionId, ...options })
        // The runtime of a Host that was killed a moment ago may still hold the log.
        if (error.name !== 'SessionAlreadyOwnedError' || Date.now() > deadline) throw error
      }
    }
  }

  async function keepWarm(sessionId, open) {
    const { warm_sessions } = await configured.promise
    warm.set(sessionId, open)
    if (warm.size <= warm_sessions) return
    const [[oldestId, oldest]] = warm
    warm.delete(oldestId)
    closing.set(oldestId, oldest.handle.dispose().catch(console.error))
    await closing.get(oldestId)
    closing.delete(oldestId)
  }

  function cancel(turn, failure) {
    if (!turn) return
    turn.cancelled = true
    turn.failure ??= failure
    turn.open?.handle.agent.cancel({ kind: 'user' })
  }

  const commands = {
    async configure(settings) {
      await ctx.get('loader').await()
      const provider = await mountModel(ctx, settings, {
        used: (session, usage) => ask(session, 'used', usage),
        timedOut: (session) => cancel(turnOf(session), { code: 'TIMEOUT', message: 'The request timed out' }),
      })
      // Ctrl-C reaches the whole process group, and the Host wants its grace period.
      process.removeAllListeners('SIGINT').on('SIGINT', () => {})
      await wire.request('ready', {})
      configured.resolve({ ...settings, provider })
    },

    async play({ session_id, spec }) {
      const turn = { spec, compacted: false }
      turns.set(session_id, turn)
      try {
        turn.open = await openSession(session_id, spec)
        const { agent } = turn.open.handle
        if (!turn.cancelled) agent.followup(userMessage('This only wakes the loop.'))
        await agent.whenIdle()
        await ctx.sessions.flush(agent.session)
        await keepWarm(session_id, turn.open)
      } catch (error) {
        turn.failure ??= { code: 'RUNTIME', message: error.message }
        await turn.open?.handle.dispose().catch(console.error)
      }
      turns.delete(session_id)
      const { kind = 'aborted', error } = turn.reason ?? {}
      const { code = kind, message = '' } = turn.failure ?? error ?? {}
      await wire.request('ended', { session_id, code, message })
    },

    async release({ session_ids, reply_to }) {
      for (const id of session_ids) {
        const open = warm.get(id)
        warm.delete(id)
        await (open?.handle.dispose() ?? closing.get(id))
      }
      await wire.request('released', { session_id: reply_to })
    },

    cancel: async ({ session_id }) => cancel(turns.get(session_id)),
  }

  wire.onNotification((method, params) =>
    commands[method](params).catch((error) => {
      // Python sees the exit, and starts a runtime whose state it can trust.
      console.error(error)
      process.exit(1)
    }),
  )
  process.umask(0o077)
  process.stdin.on('end', () => process.exit(0))
  wire.start()
}
