// The bank's own page. It shows the balances again whenever the widget reports that an action has succeeded.

const chat = document.querySelector("onceward-chat");

// A real bank's backend would ask for this token, for whoever has signed in, since that takes the server's key.
const asking = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify({ userId: "demo" }) };
chat.getToken = async () => (await fetch("/v1/tokens", asking)).json();

async function showBalances() {
  const balances = await (await fetch("/demo/balances")).json();
  for (const [account, cents] of Object.entries(balances)) {
    document.getElementById(account).textContent = (cents / 100).toLocaleString("en-US", { style: "currency", currency: "USD" });
  }
}

chat.addEventListener("onceward-action", ({ detail }) => detail.state === "succeeded" && showBalances());
for (const idea of document.querySelectorAll(".ideas button")) {
  idea.addEventListener("click", ({ detail }) => detail < 2 && chat.send(idea.textContent));
}
await showBalances();
