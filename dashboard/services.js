// A sandbox's services, and the preview of any port.
import { call, sandboxPath } from "./api.js";
import { bar, block, button, element, form, table } from "./dom.js";
import { stateLabel } from "./format.js";
import { reportingErrors, keepRefreshing } from "./errors.js";

/** @typedef {{id: string, port: number, state: string, restarts: number, url: string, preview_url: string}} Service */

/** @param {string} label @param {string} href */
const externalLink = (label, href) =>
  element("a", { href, target: "_blank", rel: "noopener noreferrer" }, label);

/** @type {import("./sandbox.js").Tab} */
export async function showServices(root, signal, { id }) {
  const path = `${sandboxPath(id)}/services`;
  const log = block("");
  /** @returns {Promise<void>} */
  const refresh = async () => services.show((await call(path, { signal })).items);
  /** @param {Service} service */
  const showLog = async (service) =>
    (log.textContent = (await call(`${path}/${service.id}/logs`)).text || "(no output)");
  /** @param {Service} service */
  const stop = (service) => call(`${path}/${service.id}`, { method: "DELETE" }).then(refresh);

  const services = table(
    {
      Port: (/** @type {Service} */ service) => String(service.port),
      State: (service) => stateLabel(service.state),
      Restarts: (service) => String(service.restarts),
      Preview: (service) => externalLink("Open", service.preview_url),
      "On the server's host": (service) =>
        service.url !== service.preview_url && externalLink(service.url, service.url),
      Log: (service) =>
        button(
          "Show",
          reportingErrors(() => showLog(service)),
        ),
      End: (service) =>
        button(
          "Stop service",
          reportingErrors(() => stop(service)),
        ),
    },
    (service) => service.id,
    "No services are running.",
  );

  const port = element("input", { type: "number", min: "1", max: "65535", required: true });
  const preview = element("span");
  const findPreview = reportingErrors(async () => {
    const { url } = await call(`${sandboxPath(id)}/previews/${port.valueAsNumber}`);
    preview.replaceChildren(externalLink(`Open port ${port.valueAsNumber}`, url));
  });
  const submit = element("button", { type: "submit" }, "Get a link");
  root.append(
    services.node,
    log,
    form(findPreview, bar(element("label", {}, "Another port ", port), submit, preview)),
  );
  keepRefreshing(signal, refresh);
}
