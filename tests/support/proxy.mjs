// A TCP proxy that stands for a bad network between a node and Postgres.
import { once } from 'node:events';
import net from 'node:net';
import { afterTest } from './cleanup.mjs';
import { listen } from './ports.mjs';

/** @typedef {{ data: Buffer, client: net.Socket, server: net.Socket }} Catch A statement, and its connection. */

export class TcpProxy {
  port = 0;
  /** @type {'open' | 'refusing' | 'silent'} */
  #state = 'open';
  /** @type {Set<net.Socket>} */
  #sockets = new Set();
  /** @type {{ marker: string, spring: (caught: Catch) => void }[]} */
  #traps = [];

  /** @param {number} target The loopback port that it leads to. */
  static async start(target) {
    const proxy = new TcpProxy();
    const server = net.createServer({ noDelay: true }, (client) => proxy.#connect(client, target));
    proxy.port = await listen(server);
    afterTest(() => {
      server.close();
      proxy.cut();
    });
    return proxy;
  }

  /** Drops every connection, and refuses new ones until `restore`. */
  cut() {
    this.#state = 'refusing';
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Passes nothing on and closes nothing until `restore`, like a pulled cable. */
  silence() {
    this.#state = 'silent';
    for (const socket of this.#sockets) socket.pause();
  }

  restore() {
    this.#state = 'open';
    for (const socket of this.#sockets) socket.resume();
  }

  /**
   * Drops the next connection that carries `marker`: before Postgres gets the statement, or when it has answered.
   * The node cannot tell the two apart. Resolves when it has happened.
   * @param {'statement' | 'reply'} lost
   * @param {string} marker
   */
  async lose(lost, marker) {
    const caught = await this.#trap(marker);
    if (lost === 'reply') {
      caught.server.removeAllListeners('data');
      await deliver(caught);
    }
    caught.client.destroy();
  }

  /**
   * Holds back the next statement that carries `marker`. Resolves then, to a function that lets it reach Postgres.
   * @param {string} marker
   */
  async delay(marker) {
    const caught = await this.#trap(marker);
    return () => deliver(caught);
  }

  /** Forgets what `lose` and `delay` still wait for. */
  disarm() {
    this.#traps = [];
  }

  /**
   * @param {string} marker
   * @returns {Promise<Catch>}
   */
  #trap(marker) {
    return new Promise((spring) => this.#traps.push({ marker, spring }));
  }

  /**
   * @param {net.Socket} client
   * @param {number} port
   */
  #connect(client, port) {
    if (this.#state === 'refusing') return void client.destroy();
    const server = net.connect({ host: '127.0.0.1', port, noDelay: true });
    server.on('data', (data) => client.write(data));
    client.on('data', (data) => {
      const at = this.#traps.findIndex(({ marker }) => data.includes(marker));
      if (at < 0) return void server.write(data);
      // The rest of a long statement must not overtake its start.
      client.pause();
      this.#traps.splice(at, 1)[0].spring({ data, client, server });
    });
    this.#tie(client, server);
    this.#tie(server, client);
  }

  /**
   * @param {net.Socket} socket
   * @param {net.Socket} peer
   */
  #tie(socket, peer) {
    this.#sockets.add(socket);
    if (this.#state === 'silent') socket.pause();
    socket.on('error', () => {});
    socket.on('close', () => {
      this.#sockets.delete(socket);
      peer.destroySoon();
      peer.resume();
    });
  }
}

/**
 * Sends a caught statement on, and waits for Postgres to answer or hang up.
 * @param {Catch} caught
 */
async function deliver({ data, client, server }) {
  if (server.destroyed) return;
  server.write(data);
  client.resume();
  await Promise.race([once(server, 'data'), once(server, 'close')]).catch(() => {});
}
