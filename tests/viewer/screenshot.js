// usage: screenshot.js URL PNG
// The slowest wait for the demo's lock, with its critical path through the clerk that held it.
import {Viewer} from './page.js';

const viewer = await Viewer.start();
await viewer.visit(process.argv[2]);
await viewer.settle();
await viewer.goToSlowest('(*Mutex).lockSlow');
await viewer.page.locator('#stack button').nth(1).click();
await viewer.page.locator('#source .here', {hasText: 'books.Lock'}).waitFor();
await viewer.page.mouse.move(0, 0);
await viewer.page.screenshot({path: process.argv[3]});
await viewer.close();
