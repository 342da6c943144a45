// Walks a list with octokit, as `sdk.py` does with the Python clients.
import { createRequire } from "node:module";

// Unlike `import`, `require` searches NODE_PATH.
const { Octokit } = createRequire(import.meta.url)("@octokit/rest");

const [baseUrl, auth] = process.argv.slice(2);
const octokit = new Octokit({ baseUrl, auth, log: { ...console, debug() {}, info() {}, error() {} } });
try {
  const issues = await octokit.paginate(octokit.rest.issues.listForRepo, { owner: "dev", repo: "demo", per_page: 50 });
  for (const issue of issues) console.log(issue.id);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
