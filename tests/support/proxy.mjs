// A TCP proxy that stands for a bad network between a node and Postgres.
import net from 'node:net';
import { afterTest } from './cleanup.mjs';
import { listen } from './ports.mjs';
import { latch } from './wait.mjs';

/** @typedef {{ lose: 'statement' | 'reply', marker: string, sprung: () => void }} Trap */

export class TcpProxy {
  port = 0;
  /** @type {'open' | 'refusing' | 'silent'} */
  #state = 'open';
  /** @type {Set<net.Socket>} */
  #sockets = new Set();
  /** @type {Trap[]} */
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
   * The client cannot tell the two apart. Resolves when it has happened.
   * @param {Trap['lose']} lose
   * @param {string} marker
   */
  lose(lose, marker) {
    const { open, opened } = latch();
    this.#traps.push({ lose, marker, sprung: open });
    return opened;
  }

  /**
   * @param {net.Socket} client
   * @param {number} port
   */
  #connect(client, port) {
    if (this.#state === 'refusing') return void client.destroy();
    const server = net.connect({ host: '127.0.0.1', port, noDelay: true });
    /** @type {Trap | undefined} */
    let trap;
    client.on('data', (data) => {
      trap ??= this.#takeTrap(data);
      if (trap?.lose === 'statement') client.destroy();
      else server.write(data);
    });
    server.on('data', (data) => (trap ? server.destroy() : client.write(data)));
    client.on('close', () => trap?.sprung());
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
    });
  }

  /** @param {Buffer} data */
  #takeTrap(data) {
    const at = this.#traps.findIndex(({ marker }) => data.includes(marker));
    return at < 0 ? undefined : this.#traps.splice(at, 1)[0];
  }
}
