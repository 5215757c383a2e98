// The browser only lists the edits, in the order made. What they mean is in edits.py.
const edits = [];

function render({ model, el }) {
  el.innerHTML = `
    <form>
      <label>Data <select></select></label>
      <span>A click adds
        <label><input type="radio" name="label" value="-1"> <i>●</i> −1</label>
        <label><input type="radio" name="label" value="1" checked> <b>▲</b> +1</label>
      </span>
      <button type="button" name="undo">Undo</button>
      <button type="button" name="restart">Reset</button>
    </form>
    <img alt="boundary" draggable="false" title="Click to add a point, or on one to remove it">
    <p role="alert" hidden>
      The server has gone, so nothing here will change. Run cvxclass explore again.
    </p>`;
  const [form, image, gone] = el.children;
  const sample = form.querySelector("select");
  sample.append(...model.get("samples").map((name) => new Option(name)));

  function show() {
    const picture = model.get("picture");
    if (picture.address) image.src = picture.address;
    image.ariaBusy = picture.seen !== edits.length;
    if (picture.seen === edits.length) sample.value = picture.sample;
  }

  function send(edit) {
    edits.push(edit);
    model.set("edits", [...edits]);
    model.save_changes();
    show();
  }

  form.undo.onclick = () => send({ undo: true });
  form.restart.onclick = sample.onchange = () => send({ load: sample.value });
  image.onclick = (event) => {
    const { corners, limits, seen } = model.get("picture");
    const { left, bottom, width, height } = image.getBoundingClientRect();
    const shares = [(event.clientX - left) / width, (bottom - event.clientY) / height];
    const spot = shares.map((share, k) => (1 - share) * corners[0][k] + share * corners[1][k]);
    const inside = spot.every((x, k) => limits[k][0] < x && x < limits[k][1]);
    if (inside && event.detail < 2) send({ spot, label: Number(form.label.value), seen });
  };
  model.on("change:picture", show);
  show();

  const timer = setInterval(async () => {
    gone.hidden = await fetch("health").then(() => true, () => false);
  }, 1000);
  return () => clearInterval(timer);
}

export default { render };
