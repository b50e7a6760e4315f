// Talks to an echo_server from Node: node client.js ADDRESS TEXT...
'use strict';

const { promisify } = require('node:util');

/** @type {{request: (address: string, text: string, done: (error: Error | null, reply: string) => void) => void}} */
const addon = require(require.resolve('./uvrdma.node'));
const request = promisify(addon.request);

/** @param {string[]} words */
async function main(words) {
    const [address, ...texts] = words;
    if (texts.length === 0) {
        throw new Error('usage: node client.js ADDRESS TEXT...');
    }
    const requests = texts.map((text) => request(address, text));
    const replies = await Promise.all(requests);
    for (const reply of replies) {
        console.log(`echo: ${reply}`);
    }
}

/** @param {Error} error */
function reportFailure(error) {
    console.error(error.message);
    process.exitCode = 1;
}

main(process.argv.slice(2)).catch(reportFailure);
