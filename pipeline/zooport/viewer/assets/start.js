// Served in place of Netron's index.js: starts Netron without its calls to other hosts.

window.exports = {}; // where Netron's modules put what they define

window.addEventListener("load", async () => {
  try {
    await Promise.all([import("./browser.js"), import("./view.js")]);

    class QuietHost extends window.exports.browser.Host {
      // Netron's own method checks for updates, asks for consent and starts the telemetry.
      async view(view) {
        this._view = view;
      }

      event() {}

      exception(error) {
        console.error(error);
      }
    }

    window.__view__ = new window.exports.view.View(new QuietHost());
    await window.__view__.start();
  } catch (error) {
    document.body.textContent = `This version of Netron does not start: ${error.message}`;
    throw error;
  }
});
