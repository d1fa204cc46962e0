// One sandbox's life, as a user of the official SDK would write it. sdk_test.go runs this.
import assert from 'node:assert/strict'
import { AuthenticationError, CommandExitError, NotFoundError, Sandbox, TimeoutError } from 'e2b'

assert.match(process.env.E2B_API_URL, /^http:\/\/127\.0\.0\.1:/, 'run this through go test')

/** @type {(name: string, body: () => Promise<void>) => Promise<void>} */
async function step(name, body) {
  await body()
  console.log(`ok: ${name}`)
}

/** @type {(query: object) => Promise<string[]>} */
async function listed(query) {
  const ids = []
  for (const pages = Sandbox.list({ query, limit: 1 }); pages.hasNext; ) {
    ids.push(...(await pages.nextItems()).map((info) => info.sandboxId))
  }
  return ids
}

const timeoutMs = 600_000
const metadata = { 'a/b': 'c d=e', team: 'x' }
/** @type {Sandbox} */
let sandbox
/** @type {Sandbox} */
let other

await step('create', async () => {
  await assert.rejects(Sandbox.create({ apiKey: 'wrong' }), AuthenticationError)
  sandbox = await Sandbox.create({ metadata, envs: { GREETING: 'hello' }, timeoutMs })
  other = await Sandbox.create('base', { metadata: { team: 'x' }, timeoutMs })
  assert.equal(await sandbox.isRunning(), true)

  await sandbox.setTimeout(2 * timeoutMs)
  const info = await sandbox.getInfo()
  assert.deepEqual([info.state, info.metadata], ['running', metadata])
  assert.ok(info.endAt - info.startedAt >= 2 * timeoutMs)
})

await step('connect', async () => {
  sandbox = await Sandbox.connect(sandbox.sandboxId)
  assert.equal((await sandbox.commands.run('echo $GREETING')).stdout, 'hello\n')
  await assert.rejects(Sandbox.connect('iunknown'), NotFoundError)
})

await step('list', async () => {
  assert.deepEqual(await listed({ metadata }), [sandbox.sandboxId])
  assert.deepEqual(await listed({ metadata: { team: 'x' } }), [other.sandboxId, sandbox.sandboxId])
})

await step('files', async () => {
  const { files } = sandbox
  const name = '/workspace/报告 a+c#1%.txt'
  assert.equal((await files.write(name, 'alpha')).path, name)
  assert.equal(await files.read(name), 'alpha')

  const bytes = Uint8Array.from({ length: 300_000 }, (_, i) => i % 251)
  await files.write('binary', bytes.buffer, { gzip: true })
  assert.deepEqual(await files.read('binary', { format: 'bytes' }), bytes)

  await files.write([{ path: 'm/a.txt', data: 'a' }, { path: 'm/sub/empty', data: '' }])
  assert.deepEqual((await files.list('m', { depth: 2 })).map((entry) => entry.name), ['a.txt', 'sub', 'empty'])
  assert.equal(await files.read('m/sub/empty'), '')
  const info = await files.getInfo('m/a.txt')
  assert.deepEqual([info.type, info.size, info.owner, info.mode], ['file', 1, 'user', 0o644])

  assert.deepEqual([await files.makeDir('/user/uploads'), await files.makeDir('/user/uploads')], [true, false])
  await files.rename('m/a.txt', '/user/uploads/a.txt')
  await files.remove('m')
  assert.equal(await files.exists('m'), false)
  await assert.rejects(files.read('m/a.txt'), NotFoundError)
  assert.equal(await other.files.exists(name), false)
})

await step('commands', async () => {
  const { commands } = sandbox
  const result = await commands.run('cat a.txt; echo $A >&2', { cwd: '/user/uploads', envs: { A: 'b' } })
  assert.deepEqual([result.exitCode, result.stdout, result.stderr], [0, 'a', 'b\n'])
  await assert.rejects(commands.run('exit 3'), (error) => error instanceof CommandExitError && error.exitCode === 3)
  await assert.rejects(commands.run('sleep 600', { timeoutMs: 300 }), TimeoutError)

  const cat = await commands.run('cat', { background: true, stdin: true })
  await commands.sendStdin(cat.pid, 'typed')
  await commands.closeStdin(cat.pid)
  assert.equal((await cat.wait()).stdout, 'typed')

  let screen = ''
  const shell = await sandbox.pty.create({ cols: 80, rows: 24, onData: (data) => (screen += Buffer.from(data)) })
  await sandbox.pty.resize(shell.pid, { cols: 100, rows: 30 })
  await sandbox.pty.sendInput(shell.pid, Buffer.from('stty size; exit\n'))
  await shell.wait()
  assert.match(screen, /30 100/)
})

await step('pause', async () => {
  const sleeper = await sandbox.commands.run('sleep 600', { background: true, timeoutMs: 0 })
  await sleeper.disconnect()
  assert.deepEqual([await sandbox.pause(), await sandbox.pause()], [true, false])
  assert.equal(await sandbox.isRunning(), false)
  assert.deepEqual(await listed({ state: ['paused'] }), [sandbox.sandboxId])

  sandbox = await Sandbox.connect(sandbox.sandboxId)
  assert.equal(await sandbox.files.read('/user/uploads/a.txt'), 'a')
  assert.ok((await sandbox.commands.list()).some((process) => process.pid === sleeper.pid))
  assert.equal(await sandbox.commands.kill(sleeper.pid), true)
})

await step('kill', async () => {
  await sandbox.kill()
  assert.equal(await sandbox.isRunning(), false)
  assert.deepEqual([await Sandbox.kill(sandbox.sandboxId), await Sandbox.kill(other.sandboxId)], [false, true])
  assert.deepEqual(await listed({}), [])
})
