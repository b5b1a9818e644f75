// The entry point. Pages are rendered by the server; these modules add behaviour to them.

import "./corrections.js";
import "./filters.js";
import "./validation.js";
import {startPage} from "./navigation.js";
import {pollServer} from "./status.js";

startPage();
pollServer();
