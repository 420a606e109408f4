import type { BaseCommand } from '@adonisjs/core/ace'
import type { CommandMetaData } from '@adonisjs/core/types/ace'
import Deliveries from './deliveries.js'
import Doctor from './doctor.js'
import Export from './export.js'
import Forget from './forget.js'
import Grant from './grant.js'
import Grants from './grants.js'
import History from './history.js'
import Move from './move.js'
import SetOverride from './override.js'
import ListOverrides from './overrides.js'
import Periods from './periods.js'
import Plans from './plans.js'
import Refusals from './refusals.js'
import RemoveOverride from './remove_override.js'
import Reset from './reset.js'
import SetUsage from './set.js'
import Tenants from './tenants.js'
import Usage from './usage.js'

const COMMANDS = [
  Tenants,
  Refusals,
  Usage,
  History,
  Periods,
  SetUsage,
  Reset,
  Forget,
  Grant,
  Grants,
  SetOverride,
  ListOverrides,
  RemoveOverride,
  Plans,
  Export,
  Deliveries,
  Move,
  Doctor,
]

export async function getMetaData(): Promise<CommandMetaData[]> {
  return COMMANDS.map((command) => command.serialize())
}

export async function getCommand({
  commandName,
}: CommandMetaData): Promise<typeof BaseCommand | null> {
  return COMMANDS.find((command) => command.commandName === commandName) ?? null
}
