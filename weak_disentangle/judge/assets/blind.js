// A judge's page: the pairs, and their own answers.

import { $ } from "./common.js";
import { progress } from "./judge.js";
import { onState } from "./tab.js";
import { route } from "./views.js";

onState(() => ($("#tally").textContent = progress()));
route();
