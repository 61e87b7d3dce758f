# Applied to the runtime's `sdk-minimal` profile. What stays is the agent loop, the Session log and retries.

# plugin.mjs serves stdio, and mounts the one model provider and the compaction that it is configured with.
- { id: sdk-jsonrpc-server, disabled: true }
- { id: llm-deepseek, disabled: true }
- { id: compaction-basic, disabled: true }

# These attach the Session log and the list of plugins to requests to DeepSeek.
- { id: session-log-deepseek, disabled: true }
- { id: plugin-package-inventory-deepseek, disabled: true }

# DSH's own tools read outside the Workspace, reach the network and know nothing of a revoked grant.
- { id: tool-fs, disabled: true }
- { id: tool-working-directory, disabled: true }
- { id: persistent-bash, disabled: true }
- { id: persistent-pwsh, disabled: true }
- { id: mcp-resources, disabled: true }

# Only those tools need these.
- { id: filesystem, disabled: true }
- { id: working-directory, disabled: true }
- { id: attachment-local, disabled: true }
- { id: image-offload, disabled: true }
- { id: sandbox, disabled: true }
- { id: sandbox-policy, disabled: true }
- { id: subprocess, disabled: true }
- { id: pty, disabled: true }
- { id: terminal-bash, disabled: true }
- { id: terminal-pwsh, disabled: true }
- { id: jobs, disabled: true }
- { id: session-title, disabled: true }

- insert:
    # Flushes the log before each model request and tool call, so that no call is ever made unrecorded.
    - { id: checkpoints, name: "@deepseek-ai/dsh-session-checkpoint-policy" }
    # As many as the loop runs calls at once, so that a longer batch waits its turn and none is refused.
    - { id: subagent, name: "@deepseek-ai/dsh-subagent", config: { maxActiveSubagents: 10 } }
    - { id: subagent-spawn, name: "@deepseek-ai/dsh-subagent-spawn-in-process" }
    - { id: botharness, name: ./plugin.mjs, inject: [sdkAppStartup, loader] }
