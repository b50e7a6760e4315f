// Serves clients beside a timer of Node's own, until one says "stop": node server.js ADDRESS
'use strict';

/** @type {{listen: (address: string, answer: (text: string) => string) => {address: string, unref: () => void}}} */
const addon = require(require.resolve('./uvrdma.node'));

let ticks = 0;
const timer = setInterval(() => {
    ticks += 1;
}, 10);

const listener = addon.listen(process.argv[2], (text) => {
    if (text === 'stop') {
        clearInterval(timer);
    }
    return `${text} after ${ticks} ticks`;
});
listener.unref(); // so only the timer and the clients keep Node running
console.log(`listening on ${listener.address}`);
